//! One member's communicator in a plugin.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use unisono_types::{Collective, DataType, Error, ErrorKind, Operator, Result};

use super::{Plugin, abi};
use crate::{DeviceRuntime, Island, IslandCall, RawStream};

/// So many calls are translated without allocating.
const FEW: usize = 8;

pub(super) struct Member {
    plugin: Plugin,
    handle: abi::Handle,
    device: Option<Arc<dyn DeviceRuntime>>,
    /// The first failure, which is kept here so that no plugin has to.
    failure: OnceLock<Error>,
    is_aborted: AtomicBool,
}

// SAFETY: the header lets any thread make any call.
unsafe impl Send for Member {}
// SAFETY: the header lets all calls but `destroy` overlap with the one `perform`.
unsafe impl Sync for Member {}

pub(super) fn on_device(
    device: Option<&dyn DeviceRuntime>,
    mut work: impl FnMut() -> Result<()>,
) -> Result<()> {
    match device {
        Some(device) => device.as_current(&mut work),
        None => work(),
    }
}

impl Member {
    /// # Safety
    /// `handle` comes from this plugin's `join`, and has no other owner.
    pub(super) unsafe fn new(
        plugin: Plugin,
        handle: abi::Handle,
        device: Option<Arc<dyn DeviceRuntime>>,
    ) -> Self {
        Self { plugin, handle, device, failure: OnceLock::new(), is_aborted: false.into() }
    }

    fn offered(
        &self,
        collective: Collective,
        data_type: DataType,
        operator: Operator,
    ) -> Option<[i32; 3]> {
        abi::numbers(collective, data_type, operator).filter(
            |&[collective, data_type, operator]| {
                // SAFETY: the handle is live.
                unsafe { (self.plugin.offers)(self.handle, collective, data_type, operator) != 0 }
            },
        )
    }

    fn translate(&self, call: &IslandCall) -> Result<abi::Call> {
        let IslandCall { collective, data_type, operator, root, count, input, output } = *call;
        let Some([collective, data_type, operator]) = self.offered(collective, data_type, operator)
        else {
            let what = format_args!("offers no {collective} of {data_type} with {operator}");
            return Err(self.plugin.error(ErrorKind::Unsupported, what));
        };
        let (root, count) = (root as i32, count as u64);
        Ok(abi::Call {
            collective,
            data_type,
            operator,
            root,
            count,
            input,
            output,
            reserved: [0; 3],
        })
    }

    fn unless_failed(
        &self,
        name: &str,
        call: impl Fn(&mut abi::ErrorText) -> abi::Status,
    ) -> Result<()> {
        self.health()?;
        on_device(self.device.as_deref(), || self.plugin.call(name, &call))
            .map_err(|error| self.failure.get_or_init(|| error).clone())
    }

    fn health(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Calls `end` exactly once, even if the device can no longer be made current.
    fn end(&self, end: abi::End) {
        let mut pending = Some(end);
        let mut run = || {
            // SAFETY: the handle is live.
            pending.take().inspect(|end| unsafe { end(self.handle) });
            Ok(())
        };
        let _ = on_device(self.device.as_deref(), &mut run).or_else(|_| run());
    }
}

impl Island for Member {
    fn offers(&self, collective: Collective, data_type: DataType, operator: Operator) -> bool {
        self.offered(collective, data_type, operator).is_some()
    }

    unsafe fn perform(&self, calls: &[IslandCall], stream: RawStream) -> Result<()> {
        if calls.is_empty() {
            return self.health();
        }
        let (mut few, mut many) = ([abi::Call::default(); FEW], Vec::new());
        let list = few.get_mut(..calls.len()).unwrap_or_else(|| {
            many.resize(calls.len(), abi::Call::default());
            &mut many
        });
        for (entry, call) in list.iter_mut().zip(calls) {
            *entry = self.translate(call)?;
        }
        // SAFETY: the calls are offered, and the caller vouches for their buffers and the stream.
        self.unless_failed("perform", |text| unsafe {
            (self.plugin.perform)(self.handle, list.as_ptr(), list.len(), stream.0, text)
        })
    }

    fn check(&self) -> Result<()> {
        let Some(check) = self.plugin.check else { return self.health() };
        // SAFETY: the handle is live.
        self.unless_failed("check", |text| unsafe { check(self.handle, text) })
    }

    fn abort(&self) {
        self.failure.get_or_init(|| self.plugin.error(ErrorKind::Aborted, "was aborted"));
        if !self.is_aborted.swap(true, Ordering::Relaxed) {
            self.end(self.plugin.abort);
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.end(self.plugin.destroy);
    }
}
