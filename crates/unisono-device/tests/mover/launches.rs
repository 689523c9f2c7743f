//! How kernels start, wait and end.

use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use unisono_device::kernel::{MAX_MOVE_BLOCKS, MoveJob};
use unisono_device::{Memory, PinnedMemory, Stream};
use unisono_types::DataType::U32;
use unisono_types::{ErrorKind, Result};

use super::proxy::with_mover;
use super::script::{Loaded, Reduction, Script, Side};
use crate::{kind, pause};

/// A long and a short move whose results count how often they have run.
fn counting_script(stream: &Stream) -> Result<Loaded> {
    let mut script = Script::default();
    for (side, len) in [(Side::Device, 70_001), (Side::Pinned, 16)] {
        let (total, term) =
            (script.buffer(side, 0, U32, len), script.buffer(Side::Pinned, 0, U32, len));
        script.fold(Reduction::sum(U32), &[total, term], &[total], len);
    }
    script.load(stream)
}

#[test]
fn enqueued_kernels_take_turns_whatever_their_blocks() {
    const LAUNCHES: u64 = 2 * MAX_MOVE_BLOCKS as u64;
    with_mover(|caller, proxy| {
        let mut loaded = counting_script(caller.stream)?;
        for request in 1..=LAUNCHES {
            caller.launch(request << 40, 1 + request as u32 * 13 % MAX_MOVE_BLOCKS)?;
        }
        for request in 1..=LAUNCHES {
            assert_eq!(proxy.await_request(), request << 40);
            for _ in 0..request % 3 {
                loaded.post(proxy);
                loaded.expect_one_run();
            }
            assert_eq!(proxy.queue.take_request(), None);
            proxy.queue.finish();
        }
        caller.await_exit()?;
        assert!(proxy.queue.is_idle() && proxy.queue.take_request().is_none());
        loaded.check(caller.stream)
    });
}

#[test]
fn a_graph_calls_the_host_and_announces_in_every_replay() {
    const REPLAYS: usize = 100;
    static CALLED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn add(amount: *mut c_void) {
        CALLED.fetch_add(amount.addr(), SeqCst);
    }
    with_mover(|caller, proxy| {
        let mut loaded = counting_script(caller.stream)?;
        let graph = caller.stream.capture(|| {
            // SAFETY: `add` takes any number.
            unsafe { caller.stream.call_on_host(add, 3) }?;
            caller.launch(7, 5)?;
            caller.launch(8, 1)
        })?;
        let serve = || {
            for replay in 1..=REPLAYS {
                for request in [7, 8] {
                    assert_eq!((proxy.await_request(), CALLED.load(SeqCst)), (request, 3 * replay));
                    loaded.post(proxy);
                    loaded.expect_one_run();
                    proxy.queue.finish();
                }
            }
        };
        // The driver may hold up a launch until earlier replays are done.
        std::thread::scope(|scope| {
            scope.spawn(serve);
            (0..REPLAYS).try_for_each(|_| graph.launch())
        })?;
        caller.await_exit()?;
        loaded.check(caller.stream)
    });
}

#[test]
fn one_kernel_reads_what_the_host_has_just_written() {
    const ROUNDS: u64 = 50;
    with_mover(|caller, proxy| {
        let device = caller.stream.device();
        for (blocks, bytes) in
            [(16, 64), (16, 32 << 10), (4, 1 << 20), (16, 1 << 20), (32, 1 << 20)]
        {
            let words = bytes / 8;
            let (input, output) =
                (PinnedMemory::allocate(device, words)?, PinnedMemory::allocate(device, words)?);
            let between = Memory::allocate(device, bytes)?;
            let hops =
                [(input.address(), between.address()), (between.address(), output.address())];
            caller.launch(1, blocks)?;
            proxy.await_request();
            // Long enough for the kernel to have started napping.
            pause();
            for round in 1..=ROUNDS {
                input
                    .words()
                    .iter()
                    .zip(round << 32..)
                    .for_each(|(word, value)| word.store(value, Relaxed));
                for (source, target) in hops {
                    // SAFETY: both are whole allocations, not freed while the kernel runs.
                    unsafe { proxy.post(&MoveJob::Copy { source, targets: &[target], bytes }) };
                    proxy.await_idle();
                }
                // From the end, which is the last to arrive.
                let is_right =
                    |at: usize| output.words()[at].load(Relaxed) == (round << 32) + at as u64;
                assert_eq!(
                    (0..words).rfind(|&at| !is_right(at)),
                    None,
                    "{bytes} bytes, round {round}"
                );
            }
            proxy.queue.finish();
            caller.await_exit()?;
        }
        Ok(())
    });
}

#[test]
fn a_failure_ends_every_kernel_and_leaves_posted_moves_undone() {
    with_mover(|caller, proxy| {
        let mut loaded = counting_script(caller.stream)?;
        (1..=3).try_for_each(|request| caller.launch(request, 9))?;
        assert_eq!(proxy.await_request(), 1);
        loaded.post(proxy);
        loaded.expect_one_run();
        proxy.await_idle();
        let end = caller.stream.record()?;
        pause();
        assert!(!end.is_done()?);
        caller.fail();
        caller.await_exit()?;

        loaded.post(proxy);
        caller.launch(4, 9)?;
        caller.await_exit()?;
        assert!(!proxy.queue.is_idle());
        loaded.check(caller.stream)
    });
}

#[test]
fn bad_launches_are_errors() {
    with_mover(|caller, _| {
        for (request, blocks) in [(0, 1), (1, 0), (1, MAX_MOVE_BLOCKS + 1)] {
            assert_eq!(kind(caller.launch(request, blocks)), Some(ErrorKind::InvalidArgument));
        }
        Ok(())
    });
}
