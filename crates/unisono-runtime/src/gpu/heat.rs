//! Decides when a Program has earned a kernel of its own.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use unisono_device::kernel::{Specialised, Specialty, Table};
use unisono_device::{Device, Kernel};
use unisono_transport::Station;

/// Compiling takes about a second the first time on a machine, too much for a call made once.
const HOT_AFTER_CALLS: u32 = 2;
/// Beyond this, the code would cost more to fetch than the table does to interpret.
const LARGEST_TABLE: usize = 160;

/// Counts the calls of one Program, type and operator.
pub(super) struct Heat {
    table: Arc<Table>,
    specialty: Specialty,
    calls: AtomicU32,
    specialised: OnceLock<Option<Arc<Specialised>>>,
}

impl Heat {
    pub(super) fn new(table: &Arc<Table>, specialty: Specialty) -> Option<Arc<Self>> {
        let heat = || Self {
            table: table.clone(),
            specialty,
            calls: 0.into(),
            specialised: OnceLock::new(),
        };
        (table.entries.len() <= LARGEST_TABLE).then(|| Arc::new(heat()))
    }

    /// Counts a call, and returns the specialised kernel if there is one by now.
    pub(super) fn kernel(&self, device: &Device) -> Option<&Kernel> {
        if self.specialised.get().is_none() && self.calls.fetch_add(1, Relaxed) < HOT_AFTER_CALLS {
            return None;
        }
        // It is only an optimisation, so if it cannot be had the interpreter goes on serving.
        let compile =
            || Specialised::of(device, &self.table, self.specialty, Station::DEVICE_LAYOUT).ok();
        self.specialised.get_or_init(compile).as_ref()?.get()
    }
}
