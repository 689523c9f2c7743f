//! One loaded copy of NVRTC.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use unisono_types::{Error, ErrorKind, Result};

use super::Source;
use crate::cuda::abi::Handle;
use crate::table::{Failure, function_table};

function_table! {
    /// The entry points of `libnvrtc`.
    struct Nvrtc;
    error_name { nvrtcGetErrorString: unsafe extern "C" fn(c_int) -> *const c_char }
    required {
        fn nvrtcVersion(major: *mut c_int, minor: *mut c_int);
        fn nvrtcGetNumSupportedArchs(count: *mut c_int);
        fn nvrtcGetSupportedArchs(architectures: *mut c_int);
        fn nvrtcCreateProgram(
            program: *mut Handle, text: *const c_char, name: *const c_char,
            count: c_int, headers: *const *const c_char, header_names: *const *const c_char
        );
        fn nvrtcDestroyProgram(program: *mut Handle);
        fn nvrtcCompileProgram(program: Handle, count: c_int, options: *const *const c_char);
        fn nvrtcGetProgramLogSize(program: Handle, bytes: *mut usize);
        fn nvrtcGetProgramLog(program: Handle, log: *mut u8);
        fn nvrtcGetCUBINSize(program: Handle, bytes: *mut usize);
        fn nvrtcGetCUBIN(program: Handle, cubin: *mut u8);
        fn nvrtcGetPTXSize(program: Handle, bytes: *mut usize);
        fn nvrtcGetPTX(program: Handle, ptx: *mut u8);
    }
    optional {}
}

impl Nvrtc {
    fn failure(&self, call: &'static str, code: c_int) -> Failure {
        // SAFETY: NVRTC returns one of its static strings for any code.
        unsafe { Failure::new(call, code, (self.nvrtcGetErrorString)(code)) }
    }

    /// The file that the loader chose.
    fn path(&self) -> Option<PathBuf> {
        // SAFETY: zero is valid for each field, and `dladdr` stores a C string when it succeeds.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(self.nvrtcVersion as *const _, &mut info) != 0
                && !info.dli_fname.is_null())
            .then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
        }
    }
}

pub(super) struct Compiler {
    nvrtc: Nvrtc,
    pub path: PathBuf,
    pub version: (u32, u32),
    /// As NVRTC numbers them: 90 is compute capability 9.0.
    architectures: Vec<c_int>,
}

impl Compiler {
    /// Loads a file, or a bare name from the loader's path.
    pub(super) fn open(path: &Path) -> Result<Self> {
        // SAFETY: we look only at files that are named as NVRTC or that the user named as it.
        let nvrtc =
            unsafe { Nvrtc::load(path) }.map_err(|cause| Error::unsupported(cause.to_string()))?;
        let path = nvrtc.path().unwrap_or_else(|| path.into());
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the pointers are valid, and the list has the length that NVRTC asked for.
        let architectures = unsafe {
            nvrtc.nvrtcVersion(&mut major, &mut minor)?;
            nvrtc.nvrtcGetNumSupportedArchs(&mut count)?;
            let mut architectures = vec![0; count as usize];
            nvrtc.nvrtcGetSupportedArchs(architectures.as_mut_ptr())?;
            architectures
        };
        if major < 12 {
            return Err(Error::unsupported(format!(
                "{} is version {major}.{minor}",
                path.display()
            )));
        }
        // NVRTC opens this by its bare name, which off the loader's path works only if it is loaded
        // already. If it is not here, NVRTC may still find it, and its log says so if it does not.
        let builtins = path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
        // SAFETY: it is a part of NVRTC.
        std::mem::forget(unsafe { libloading::Library::new(builtins) });
        Ok(Self { nvrtc, path, version: (major as u32, minor as u32), architectures })
    }

    pub(super) fn compile(
        &self,
        source: &Source<'_>,
        (major, minor): (u32, u32),
    ) -> Result<Vec<u8>> {
        let wanted = i64::from(major) * 10 + i64::from(minor);
        let known = self.architectures.iter().map(|&known| i64::from(known));
        let Some(nearest) = known.filter(|&known| known <= wanted).max() else {
            return Err(Error::unsupported(format!(
                "{} no longer supports compute capability {major}.{minor}. \
                 Set UNISONO_NVRTC to an older one (`pip install nvidia-cuda-nvrtc-cu12`)",
                self.path.display()
            )));
        };
        let native = nearest == wanted;
        let target =
            format!("--gpu-architecture={}_{nearest}", if native { "sm" } else { "compute" });
        // Newer versions start the driver to keep a cache of their own, which ours makes redundant.
        let no_cache = (self.version >= (12, 9)).then_some("--no-cache");
        let options = source.options.iter().chain([&target]).map(String::as_str).chain(no_cache);
        let options = CStrings::new(options)?;

        let program = Program::new(&self.nvrtc, source)?;
        // SAFETY: the program is live, and the options are that many C strings.
        let compiled = unsafe {
            self.nvrtc.nvrtcCompileProgram(program.handle, options.count(), options.as_ptr())
        };
        if let Err(failure) = compiled {
            let log = program.read(Nvrtc::nvrtcGetProgramLogSize, Nvrtc::nvrtcGetProgramLog)?;
            let log = String::from_utf8_lossy(&log);
            let log = log.trim_end_matches(['\0', '\n']);
            let message = format!("cannot compile {}: {failure}\n{log}", source.name);
            return Err(Error::new(ErrorKind::Device, message));
        }
        if native {
            program.read(Nvrtc::nvrtcGetCUBINSize, Nvrtc::nvrtcGetCUBIN)
        } else {
            program.read(Nvrtc::nvrtcGetPTXSize, Nvrtc::nvrtcGetPTX)
        }
    }
}

struct Program<'a> {
    nvrtc: &'a Nvrtc,
    handle: Handle,
}

type Getter<T> = unsafe fn(&Nvrtc, Handle, *mut T) -> Result<(), Failure>;

impl<'a> Program<'a> {
    fn new(nvrtc: &'a Nvrtc, source: &Source<'_>) -> Result<Self> {
        let (name, text) = (c_string(source.name)?, c_string(source.text)?);
        let names = CStrings::new(source.headers.iter().map(|header| header.0))?;
        let texts = CStrings::new(source.headers.iter().map(|header| header.1))?;
        let mut handle = Handle::NULL;
        // SAFETY: all are C strings, which NVRTC copies, and both lists have the stated length.
        unsafe {
            nvrtc.nvrtcCreateProgram(
                &mut handle,
                text.as_ptr(),
                name.as_ptr(),
                names.count(),
                texts.as_ptr(),
                names.as_ptr(),
            )
        }?;
        Ok(Self { nvrtc, handle })
    }

    fn read(&self, size: Getter<usize>, contents: Getter<u8>) -> Result<Vec<u8>> {
        let mut bytes = 0;
        // SAFETY: the program is live, and the buffer has the size that NVRTC asked for.
        unsafe {
            size(self.nvrtc, self.handle, &mut bytes)?;
            let mut buffer = vec![0; bytes];
            if bytes != 0 {
                contents(self.nvrtc, self.handle, buffer.as_mut_ptr())?;
            }
            Ok(buffer)
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is ours.
        let _ = unsafe { self.nvrtc.nvrtcDestroyProgram(&mut self.handle) };
    }
}

/// An array of C strings.
struct CStrings {
    strings: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl CStrings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self> {
        let strings = texts.map(c_string).collect::<Result<Vec<_>>>()?;
        Ok(Self { pointers: strings.iter().map(|string| string.as_ptr()).collect(), strings })
    }

    fn count(&self) -> c_int {
        self.strings.len() as c_int
    }

    fn as_ptr(&self) -> *const *const c_char {
        if self.pointers.is_empty() { std::ptr::null() } else { self.pointers.as_ptr() }
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| Error::invalid_argument("a kernel's source, name or option contains a NUL"))
}
