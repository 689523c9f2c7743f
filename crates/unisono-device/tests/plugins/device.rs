//! A plugin for a device, on a runtime that only counts how often it is made current.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use unisono_device::{Allocation, DeviceRuntime, Direction, Marker, Platform, RawStream, Seat};
use unisono_types::{ErrorKind, Result};

use crate::faults::Faulty;
use crate::oracle::Case;

struct Counter(Platform, AtomicUsize);

macro_rules! unused {
    ($($($keyword:ident)+ ($($argument:ty),*) -> $outcome:ty;)*) => {$(
        $($keyword)+(&self, $(_: $argument),*) -> Result<$outcome> {
            unreachable!("the loader has no use for this")
        }
    )*};
}

impl DeviceRuntime for Counter {
    fn platform(&self) -> Platform {
        self.0
    }

    fn ordinal(&self) -> usize {
        5
    }

    fn as_current(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.1.fetch_add(1, Ordering::Relaxed);
        work()
    }

    unused! {
        fn allocate(usize) -> Allocation;
        fn allocate_pinned(usize) -> Allocation;
        unsafe fn copy(RawStream, Direction, usize, usize, usize) -> ();
        unsafe fn call_on_host(RawStream, extern "C" fn(*mut c_void), usize) -> ();
        unsafe fn post(RawStream, usize, u64) -> ();
        unsafe fn hold(RawStream, usize, u64) -> ();
        unsafe fn mark(RawStream) -> Box<dyn Marker>;
        unsafe fn is_capturing(RawStream) -> bool;
    }
}

#[test]
fn it_gets_its_device_and_stream() {
    let plugin = Faulty::new("device");
    let library = plugin.load().unwrap();
    assert_eq!(library.platform(), Some(Platform::Hip));
    let join = |device: Arc<Counter>| {
        let seat = Seat { member: 0, members: 1, device: Some(device) };
        library.join(seat, &mut |mine| Ok(vec![mine.to_vec()]))
    };
    let [right, wrong] = [Platform::Hip, Platform::Xpu].map(|it| Arc::new(Counter(it, 0.into())));
    plugin.assert_blamed(join(wrong), ErrorKind::Unsupported, "needs a device of the hip runtime");

    let (island, trial) = (join(right.clone()).unwrap(), Case::SUM.trial(0, 1));
    island.check().unwrap();
    // SAFETY: the plugin only prints the stream.
    let performed = unsafe { island.perform(&[trial.call], RawStream(0xabc)) };
    plugin.assert_blamed(performed, ErrorKind::Device, "device 5, stream 0xabc");
    island.abort();
    island.abort();
    drop(island);
    assert_eq!(right.1.load(Ordering::Relaxed), 5, "join, check, perform, abort and destroy");
}
