//! `post` and `hold` as host functions, which need no kernel.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use unisono_types::Result;

use super::{DeviceRuntime, RawStream};
use crate::lock;

const SPINS: u32 = 2000;
const FIRST_NAP: Duration = Duration::from_micros(10);
const LONGEST_NAP: Duration = Duration::from_micros(200);

/// What a stream does with a word in pinned memory. `gate.cu` has the same layout.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bytemuck::NoUninit)]
#[repr(C)]
pub(super) struct Gate {
    word: usize,
    value: u64,
    holds: u64,
}

impl Gate {
    pub(super) fn post(word: usize, value: u64) -> Self {
        Self { word, value, holds: 0 }
    }

    pub(super) fn hold(word: usize, least: u64) -> Self {
        Self { word, value: least, holds: 1 }
    }

    /// # Safety
    /// As for [`DeviceRuntime::post`].
    pub(super) unsafe fn enqueue(
        self,
        runtime: &dyn DeviceRuntime,
        stream: RawStream,
    ) -> Result<()> {
        // SAFETY: the caller's contract, and each function gets the kind of pointer that it takes.
        unsafe {
            if runtime.is_capturing(stream)? {
                return runtime.call_on_host(
                    stream,
                    pass,
                    std::ptr::from_ref(self.keep()) as usize,
                );
            }
            // After an error it is not known whether the function will run, so the box is left.
            runtime.call_on_host(stream, pass_once, Box::into_raw(self.into()) as usize)
        }
    }

    /// Nothing tells us when a foreign graph ends, so its gates are kept for good, one of each.
    fn keep(self) -> &'static Self {
        static KEPT: Mutex<BTreeSet<&Gate>> = Mutex::new(BTreeSet::new());
        let mut kept = lock(&KEPT);
        let gate = kept.get(&self).copied().unwrap_or_else(|| Box::leak(self.into()));
        kept.insert(gate);
        gate
    }
}

extern "C" fn pass(gate: *mut c_void) {
    // SAFETY: `enqueue` gave a live gate, and its caller vouched for the word.
    let (gate, word) = unsafe {
        let gate = *gate.cast::<Gate>();
        (gate, AtomicU64::from_ptr(gate.word as *mut u64))
    };
    // Both pair with the host's own acquire and release, and order the staged data.
    if gate.holds == 0 {
        return word.store(gate.value, Ordering::Release);
    }
    let (mut spins, mut nap) = (0, FIRST_NAP);
    while word.load(Ordering::Acquire) < gate.value {
        if spins < SPINS {
            spins += 1;
            std::hint::spin_loop();
        } else {
            std::thread::sleep(nap);
            nap = LONGEST_NAP.min(nap * 2);
        }
    }
}

extern "C" fn pass_once(gate: *mut c_void) {
    pass(gate);
    // SAFETY: it is the box that `enqueue` made, and outside a graph this runs once.
    drop(unsafe { Box::from_raw(gate.cast::<Gate>()) });
}
