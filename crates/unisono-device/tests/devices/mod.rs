//! Checks that any device runtime and island library must pass, real or stand-in.

pub(crate) mod collectives;
pub(crate) mod runtime;
mod values;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use unisono_device::{
    Allocation, DeviceRuntime, Direction, Island, IslandLibrary, RawStream, Seat,
};
use unisono_types::Result;

/// A device and one of its streams.
#[derive(Clone)]
pub(crate) struct Bench {
    pub device: Arc<dyn DeviceRuntime>,
    pub stream: RawStream,
}

/// Waits for `condition`. The limit is only there to end a test that has failed.
#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !condition() {
        assert!(Instant::now() < deadline, "it never came about");
        std::thread::sleep(Duration::from_micros(100));
    }
}

pub(crate) fn word(pinned: &Allocation, index: usize) -> &AtomicU64 {
    assert!(8 * index < pinned.bytes);
    // SAFETY: it is within the allocation, which is aligned host memory.
    unsafe { AtomicU64::from_ptr((pinned.address as *mut u64).add(index)) }
}

impl Bench {
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is the device's.
        let end = unsafe { self.device.mark(self.stream) }?;
        eventually(|| !matches!(end.is_reached(), Ok(false)));
        end.is_reached().map(drop)
    }

    /// New device memory with these contents.
    pub(crate) fn upload(&self, data: &[u8]) -> Result<Allocation> {
        let (device, bytes) = (&self.device, data.len());
        let (memory, pinned) = (device.allocate(bytes)?, device.allocate_pinned(bytes)?);
        // SAFETY: all three have that size, and outlive the copy.
        unsafe {
            (pinned.address as *mut u8).copy_from(data.as_ptr(), bytes);
            device.copy(self.stream, Direction::ToDevice, memory.address, pinned.address, bytes)?;
        }
        self.synchronize().map(|()| memory)
    }

    pub(crate) fn download(&self, memory: &Allocation) -> Result<Vec<u8>> {
        let (device, bytes) = (&self.device, memory.bytes);
        let pinned = device.allocate_pinned(bytes)?;
        // SAFETY: both have that size, and outlive the copy.
        unsafe {
            device.copy(self.stream, Direction::ToHost, pinned.address, memory.address, bytes)?;
            self.synchronize()?;
            Ok(std::slice::from_raw_parts(pinned.address as *const u8, bytes).to_vec())
        }
    }
}

/// A member that has joined its island.
pub(crate) struct Member {
    pub bench: Bench,
    pub island: Box<dyn Island>,
    pub number: usize,
    pub members: usize,
}

/// Runs `work` for each of `items` on a thread of its own.
pub(crate) fn each<Item: Sync, T: Send>(
    items: &[Item],
    work: impl Fn(usize, &Item) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let spawn = |(index, item)| {
            let work = &work;
            scope.spawn(move || work(index, item))
        };
        let threads: Vec<_> = items.iter().enumerate().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Has threads join, one for each library and bench.
pub(crate) fn join(seats: &[(Arc<dyn IslandLibrary>, Bench)]) -> Vec<Result<Member>> {
    let members = seats.len();
    let (table, barrier) = (Mutex::new(vec![Vec::new(); members]), Barrier::new(members));
    each(seats, |number, (library, bench)| {
        let mut all_gather = |mine: &[u8]| {
            table.lock().unwrap()[number] = mine.to_vec();
            barrier.wait();
            let everyones = table.lock().unwrap().clone();
            barrier.wait();
            Ok(everyones)
        };
        let seat = Seat { member: number, members, device: Some(bench.device.clone()) };
        let island = library.join(seat, &mut all_gather)?;
        Ok(Member { bench: bench.clone(), island, number, members })
    })
}
