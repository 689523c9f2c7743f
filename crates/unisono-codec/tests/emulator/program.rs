//! GPU source, compiled for the host and loaded.

use std::ffi::{CStr, c_char};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use libloading::Library;
use unisono_codec::gpu::Coders;

const HEADERS: [(&str, &str); 5] = [
    ("arithmetic.cuh", unisono_compute::GPU_ARITHMETIC),
    ("cuda.h", include_str!("cuda.h")),
    ("pieces.cuh", include_str!("../../../unisono-device/src/kernel/pieces.cuh")),
    ("platform.h", include_str!("platform.h")),
    ("warp.h", include_str!("warp.h")),
];

/// Fortified jumps refuse to change stacks.
const OPTIONS: &str = "-std=c++17 -O1 -shared -fPIC -fno-gnu-unique -U_FORTIFY_SOURCE \
    -ffp-contract=off -fno-strict-aliasing -fsanitize=alignment,bounds,shift-exponent \
    -fno-sanitize-recover=all -x c++ main.cpp -o program.so";

/// A library that exports `run` and `shared_bytes`.
pub(crate) struct Program(Library);

impl Program {
    pub(crate) fn compile(main: &str, coders: &Coders) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [&HEADERS[..], &coders.headers(), &[("main.cpp", main)]].concat() {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let mut compiler = Command::new("g++");
        let output = compiler.current_dir(&folder).args(OPTIONS.split(' ')).output().expect("g++");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // SAFETY: it runs nothing when it is loaded.
        Self(unsafe { Library::new(folder.path().join("program.so")) }.unwrap())
    }

    pub(crate) fn shared_bytes(&self) -> usize {
        // SAFETY: that is its type.
        unsafe { self.0.get::<extern "C" fn() -> u32>(b"shared_bytes").unwrap()() as usize }
    }

    /// Runs one warp, whose lanes take turns in an order that `seed` decides.
    ///
    /// # Safety
    /// `Call` is what the program's `run` takes, and all that it points to is guarded.
    pub(crate) unsafe fn run<Call>(&self, call: &mut Call, seed: u32) -> Result<(), String> {
        // A running warp takes over the process's handler of faults.
        static RUNNING: Mutex<()> = Mutex::new(());
        let _alone = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the caller's contract, and a fault is a C string.
        unsafe {
            let run = self.0.get::<unsafe extern "C" fn(*mut Call, u32) -> *const c_char>(b"run");
            let fault = run.unwrap()(call, seed);
            if fault.is_null() {
                Ok(())
            } else {
                Err(CStr::from_ptr(fault).to_string_lossy().into())
            }
        }
    }
}
