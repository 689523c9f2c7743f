//! Finding the MPI that the process has loaded.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int};
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LAZY};
use unisono_types::{Error, Result};

/// An MPI that is initialised and not finalised.
pub(super) struct Mpi(Library);

impl Mpi {
    pub(super) fn find() -> Result<Self> {
        let mut problem = Error::unsupported(
            "this process has loaded no MPI library; link or load one, and call MPI_Init first",
        );
        for mpi in [Library::this()].into_iter().chain(privately_loaded()).map(Self) {
            let state = match (mpi.flag("MPI_Initialized"), mpi.flag("MPI_Finalized")) {
                (Some(true), Some(false)) => return Ok(mpi),
                (_, Some(true)) => "MPI is finalised; make the communicator before MPI_Finalize",
                (Some(false), _) => "MPI is not initialised; call MPI_Init first",
                _ => continue,
            };
            problem = Error::invalid_argument(state);
        }
        Err(problem)
    }

    /// # Safety
    /// `F` is the function's type. It is not called after `self` is dropped.
    pub(super) unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type.
        let symbol = unsafe { self.0.get::<F>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|_| Error::unsupported(format!("MPI lacks {name}")))
    }

    pub(super) fn address_of(&self, name: &str) -> Option<usize> {
        // SAFETY: the symbol is not used, only its address.
        unsafe { self.0.get::<*const ()>(name.as_bytes()) }.ok().map(|it| it.into_raw() as usize)
    }

    /// The first line of the library's description of itself.
    pub(super) fn version(&self) -> Result<String> {
        // The largest `MPI_MAX_LIBRARY_VERSION_STRING` in use, which is MPICH's, and a terminator.
        let (mut text, mut length) = (vec![0_u8; 8192 + 1], 0);
        type Version = unsafe extern "C" fn(*mut u8, *mut c_int) -> c_int;
        // SAFETY: that is its type in the standard, and the text has room.
        unsafe {
            self.function::<Version>("MPI_Get_library_version")?(text.as_mut_ptr(), &mut length)
        };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        Ok(text.lines().next().unwrap_or_default().to_owned())
    }

    fn flag(&self, name: &str) -> Option<bool> {
        let mut flag = 0;
        // SAFETY: both functions that come here have this type, and may be called at any time.
        unsafe {
            self.function::<unsafe extern "C" fn(*mut c_int) -> c_int>(name).ok()?(&mut flag)
        };
        Some(flag != 0)
    }
}

/// Python and Julia load libraries so that the rest of the process does not see their symbols.
fn privately_loaded() -> impl Iterator<Item = Library> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let is_mpi = |path: &&str| {
        Path::new(path).file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"libmpi"))
    };
    let paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let paths: BTreeSet<String> = paths.filter(is_mpi).map(String::from).collect();
    // SAFETY: `RTLD_NOLOAD` loads nothing, so no initialiser runs.
    let open = |path| unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok();
    paths.into_iter().filter_map(open)
}
