//! The conformance test of a device runtime.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use unisono_device::{Allocation, Direction, RawStream};
use unisono_types::{ErrorKind, Result};

use super::{Bench, eventually, word};

/// It needs more than 32 bits.
const FAR: u64 = 1 << 40;

/// Long enough for work that is wrongly not held back to finish.
fn pause() {
    std::thread::sleep(Duration::from_millis(20));
}

/// Pinned words, which release any hold if the test fails.
pub(crate) struct Words(pub Allocation);

impl Words {
    pub(crate) fn new(bench: &Bench) -> Result<Self> {
        bench.device.allocate_pinned(64).map(Self)
    }

    pub(crate) fn address(&self, index: usize) -> usize {
        self[index].as_ptr() as usize
    }
}

impl std::ops::Index<usize> for Words {
    type Output = AtomicU64;

    fn index(&self, index: usize) -> &AtomicU64 {
        word(&self.0, index)
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        self[0].store(u64::MAX, SeqCst);
    }
}

/// `other` is a second stream of the bench's device.
pub(crate) fn conform(bench: &Bench, other: RawStream) -> Result<()> {
    memory_makes_a_round_trip(bench)?;
    a_hold_keeps_back_later_work(bench, other)?;
    dropping_memory_does_not_wait(bench)
}

fn memory_makes_a_round_trip(bench: &Bench) -> Result<()> {
    for bytes in [0, 1, 100_003] {
        let pinned = bench.device.allocate_pinned(bytes)?;
        assert_eq!((pinned.address % 64, pinned.bytes), (0, bytes));
        assert!((0..bytes / 8).all(|index| word(&pinned, index).load(SeqCst) == 0));

        let data: Vec<_> = (0..bytes).map(|index| (index % 251) as u8).collect();
        let (from, to) = (bench.upload(&data)?, bench.device.allocate(bytes)?);
        // SAFETY: both have that size, and the download waits.
        unsafe {
            bench.device.copy(bench.stream, Direction::Within, to.address, from.address, bytes)
        }?;
        assert!(bench.download(&to)? == data);
    }
    let error = bench.device.allocate(1 << 60).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Device, "{error}");
    assert!(error.to_string().contains(&format!("{} bytes", 1_u64 << 60)), "{error}");
    Ok(())
}

extern "C" fn count(word: *mut c_void) {
    // SAFETY: the test passes a live word.
    unsafe { AtomicU64::from_ptr(word.cast()) }.fetch_add(1, SeqCst);
}

fn a_hold_keeps_back_later_work(bench: &Bench, other: RawStream) -> Result<()> {
    let (Bench { device, stream }, words) = (bench.clone(), Words::new(bench)?);
    let memory = device.allocate(8)?;
    // SAFETY: the streams are the device's, and the last wait is for all of this.
    let marker = unsafe {
        assert!(!device.is_capturing(stream)?);
        device.post(stream, words.address(1), 7)?;
        device.hold(stream, words.address(0), FAR)?;
        device.copy(stream, Direction::ToDevice, memory.address, words.address(2), 8)?;
        device.call_on_host(stream, count, words.address(3))?;
        let marker = device.mark(stream)?;
        marker.precede(other)?;
        device.copy(other, Direction::ToHost, words.address(4), memory.address, 8)?;
        device.post(other, words.address(5), FAR + 5)?;
        marker
    };
    eventually(|| words[1].load(SeqCst) == 7);
    words[0].store(FAR - 1, SeqCst);
    pause();
    assert!(!marker.is_reached()?);
    assert_eq!([3, 4, 5].map(|index| words[index].load(SeqCst)), [0; 3]);

    words[2].store(42, SeqCst);
    words[0].store(FAR, SeqCst);
    eventually(|| words[5].load(SeqCst) != 0);
    assert_eq!([3, 4, 5].map(|index| words[index].load(SeqCst)), [1, 42, FAR + 5]);
    assert!(marker.is_reached()?);
    Ok(())
}

/// If it waited for the device, this would never end.
fn dropping_memory_does_not_wait(bench: &Bench) -> Result<()> {
    let (device, words) = (&bench.device, Words::new(bench)?);
    let unused = (device.allocate(1)?, device.allocate_pinned(1)?);
    // SAFETY: the stream is the device's, and the words outlive its work.
    unsafe {
        device.hold(bench.stream, words.address(0), 1)?;
        drop(unused);
        device.post(bench.stream, words.address(1), 1)?;
    }
    words[0].store(1, SeqCst);
    bench.synchronize()?;
    assert_eq!(words[1].load(SeqCst), 1);
    Ok(())
}
