//! Kernels compiled for one Program. Loading one blocks while any kernel is resident, so it waits
//! for a moment when none of ours is pending or being captured. The interpreter serves until then.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use unisono_types::Result;

use super::{BoardLayout, Compiler, Specialty, Table, compile_source, generate};
use crate::release::RELEASER;
use crate::{Device, Kernel, compile, lock};

/// How many calls pass between looks for a chance to load. A look asks the driver about streams.
const LOOK_EVERY: u32 = 32;

/// A specialised kernel that is compiled, and loaded or waiting to be.
#[derive(Default)]
pub struct Specialised {
    /// Holds `None` if it could not be loaded.
    loaded: OnceLock<Option<Kernel>>,
    requests: AtomicU32,
}

impl Specialised {
    /// Compiles it, unless the process has done so before. Modules are never unloaded.
    pub fn of(
        device: &Device,
        table: &Table,
        specialty: Specialty,
        board: BoardLayout<'_>,
    ) -> Result<Arc<Self>> {
        type Known = HashMap<(usize, String), Arc<Specialised>>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let key = (device.ordinal(), generate::source(table, specialty));
        if let Some(known) = lock(&KNOWN).get(&key) {
            return Ok(known.clone());
        }
        let image = compile_specialised(table, specialty, device.compute_capability(), board)?;
        let new = match lock(&KNOWN).entry(key) {
            Entry::Occupied(known) => return Ok(known.get().clone()),
            Entry::Vacant(unknown) => unknown.insert(Arc::default()).clone(),
        };
        let (device, waiting) = (device.clone(), new.clone());
        RELEASER
            .retire(move || _ = waiting.loaded.set(Kernel::load(&device, &image, "run").ok()), ());
        Ok(new)
    }

    /// The kernel, once it is loaded. This never waits for that.
    pub fn get(&self) -> Option<&Kernel> {
        // Streams that are never synchronised through us would otherwise offer no chance.
        if self.loaded.get().is_none()
            && self.requests.fetch_add(1, Relaxed) % LOOK_EVERY == LOOK_EVERY - 1
        {
            RELEASER.collect();
        }
        self.loaded.get()?.as_ref()
    }
}

/// The image of a specialised kernel. It needs no GPU.
pub fn compile_specialised(
    table: &Table,
    specialty: Specialty,
    compute_capability: (u32, u32),
    board: BoardLayout<'_>,
) -> Result<Vec<u8>> {
    compile_specialised_by(table, specialty, &|source| compile(source, compute_capability), board)
}

/// As [`compile_specialised`], by a compiler other than NVRTC.
pub fn compile_specialised_by(
    table: &Table,
    specialty: Specialty,
    compiler: Compiler<'_>,
    board: BoardLayout<'_>,
) -> Result<Vec<u8>> {
    compile_source("specialised.cu", &generate::source(table, specialty), None, compiler, board)
}
