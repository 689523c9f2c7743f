//! The device layer on a real GPU.

mod frames;
mod mover;
mod rig;

use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rig::{BYTES, Flags, Probe, SHAPE, SOURCE, on_gpu};
use unisono_device::{
    Baton, Device, Kernel, Launch, Memory, SharedMemory, Stream, compile, driver_version,
};
use unisono_types::{Error, ErrorKind, Result};

/// Long enough for work that is wrongly not held back to finish.
fn pause() {
    std::thread::sleep(Duration::from_millis(20));
}

fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

#[test]
fn a_device_describes_itself() {
    on_gpu(|rig| {
        let device = &rig.device;
        assert!(driver_version()? >= (12, 0) && device.compute_capability() >= (5, 0));
        assert!(!device.name().is_empty() && device.uuid() != [0; 16]);
        assert!(device.multiprocessors() > 0 && device.total_memory() > 1 << 28);
        assert_eq!(*device, Device::open(0)?);
        assert_eq!(kind(Device::open(Device::count()?)), Some(ErrorKind::InvalidArgument));
        Ok(())
    });
}

#[test]
fn reachable_devices_use_each_others_memory() {
    on_gpu(|rig| {
        assert!(rig.device.can_access(&rig.device));
        for ordinal in 0..Device::count()? {
            let peer = Device::open(ordinal)?;
            if rig.device.can_access(&peer) {
                rig.device.enable_peer_access(&peer)?;
                rig.device.enable_peer_access(&peer)?;
                let memory = Memory::allocate(&peer, BYTES)?;
                // SAFETY: the range is the allocation.
                unsafe { rig.stream.zero(memory.address(), BYTES) }?;
                rig.add(memory.address(), 3)?;
                assert_eq!(rig.value(memory.address())?, 3);
            }
        }
        Ok(())
    });
}

#[test]
fn transfers_keep_their_order() {
    on_gpu(|rig| {
        for bytes in [0, 1, 1000, (3 << 20) + 1] {
            let (first, second) =
                (Memory::allocate(&rig.device, bytes)?, Memory::allocate(&rig.device, bytes)?);
            let mut sent: Vec<_> = (0..bytes).map(|index| (index % 251) as u8 + 1).collect();
            let mut received = vec![0xff; first.bytes()];
            // SAFETY: every range is within its allocation.
            unsafe {
                rig.stream.upload(first.address(), &sent)?;
                rig.stream.copy(second.address(), first.address(), bytes)?;
                rig.stream.zero(second.address(), bytes / 2)?;
                rig.stream.download(second.address(), &mut received)?;
            }
            sent[..bytes / 2].fill(0);
            assert!(sent == received, "{bytes} bytes");
        }
        Ok(())
    });
}

#[test]
fn running_out_of_memory_is_an_error_that_does_no_harm() {
    on_gpu(|rig| {
        let error = Memory::allocate(&rig.device, rig.device.total_memory() * 16).unwrap_err();
        assert!(
            error.to_string().contains("cuMemAlloc_v2 failed with CUDA_ERROR_OUT_OF_MEMORY"),
            "{error}"
        );
        assert_eq!(rig.value(rig.zeros()?.address())?, 0);
        Ok(())
    });
}

#[test]
fn kernels_run_in_order_whether_or_not_they_overlap() {
    on_gpu(|rig| {
        let words = rig.zeros()?;
        let enqueue = || {
            (0..30).try_for_each(|index| {
                let shape = Launch { overlap_previous: index % 3 != 0, ..SHAPE };
                rig.launch(&rig.stream, &shape, words.address(), 1, 0)
            })
        };
        assert!(rig.stream.time(enqueue)? > Duration::ZERO);
        rig.stream.capture(enqueue)?.launch()?;
        assert_eq!(rig.value(words.address())?, 60);
        Ok(())
    });
}

#[test]
fn bad_kernels_and_launches_are_errors() {
    on_gpu(|rig| {
        let image = compile(&SOURCE, rig.device.compute_capability())?;
        let error = Kernel::load(&rig.device, &image, "absent").unwrap_err();
        assert!(error.to_string().contains("absent"), "{error}");
        assert_eq!(
            kind(Kernel::load(&rig.device, b"this is not an image", "add")),
            Some(ErrorKind::Device)
        );
        let too_wide = Launch { threads: 1 << 20, ..SHAPE };
        assert_eq!(kind(rig.launch(&rig.stream, &too_wide, 0, 0, 0)), Some(ErrorKind::Device));
        if driver_version()? >= (12, 4) {
            // SAFETY: with a count of 0 the kernel would touch nothing.
            let too_long = unsafe { rig.kernel.launch(&rig.stream, &SHAPE, &[0; 32]) };
            assert_eq!(kind(too_long), Some(ErrorKind::InvalidArgument));
        }
        rig.stream.synchronize()
    });
}

#[test]
fn nothing_waits_for_a_kernel_that_waits_for_us() {
    on_gpu(|rig| {
        let (words, flags, unused) =
            (rig.zeros()?, Flags::new(&rig.device)?, Flags::new(&rig.device)?);
        let page = Arc::downgrade(&unused.page);
        let graph = rig.stream.capture(|| rig.add(words.address(), 1))?;
        let doomed = (
            rig.zeros()?,
            unused,
            graph,
            rig.device.stream()?,
            SharedMemory::create(&rig.device, 1),
        );
        rig.launch(&rig.stream, &SHAPE, words.address(), 5, flags.address(0))?;

        let device = &rig.device;
        let meanwhile = move || -> Result<()> {
            drop(doomed);
            let (stream, memory) = (device.stream()?, Memory::allocate(device, 1 << 20)?);
            let mut bytes = vec![9; 1 << 20];
            // SAFETY: every range is within the allocation.
            unsafe {
                stream.upload(memory.address(), &bytes)?;
                stream.zero(memory.address(), 1)?;
                stream.copy(memory.address() + 1, memory.address(), 1)?;
                stream.download(memory.address(), &mut bytes)?;
            }
            assert_eq!(bytes[..3], [0, 0, 9]);
            Ok(())
        };
        std::thread::scope(|scope| scope.spawn(meanwhile).join().unwrap())?;
        assert_eq!(page.strong_count(), 1, "released while a kernel was resident");

        flags.set(0, 1);
        assert_eq!(
            rig.value(words.address())?,
            5,
            "the kernel gave up, so something waited for it"
        );
        assert_eq!(page.strong_count(), 0);
        Ok(())
    });
}

#[test]
fn a_baton_orders_work_across_streams() {
    on_gpu(|rig| {
        let (words, flags, earlier) =
            (rig.zeros()?, Flags::new(&rig.device)?, rig.device.stream()?);
        let baton = Baton::new(true);
        baton.pass(&earlier, || {
            rig.launch(&earlier, &SHAPE, words.address(), 2, flags.address(0))
        })?;
        baton.pass(&rig.stream, || Ok(()))?;
        let followed = rig.stream.record()?;
        pause();
        assert!(!followed.is_done()? && !baton.is_at_rest());
        flags.set(0, 1);
        followed.wait()?;
        assert!(followed.is_done()? && baton.is_at_rest());
        assert_eq!(rig.value(words.address())?, 2);
        Ok(())
    });
}

#[test]
fn stream_waits_hold_work_back_also_in_a_graph() {
    on_gpu(|rig| {
        const LAST: usize = 39;
        let (words, flags) = (rig.zeros()?, Flags::new(&rig.device)?);
        let conditions: Vec<_> = (0..=LAST).map(|index| (flags.address(index), 2)).collect();
        let enqueue = || {
            // SAFETY: the flags stay registered while the stream is busy.
            unsafe { rig.stream.wait_until_at_least(&conditions) }?;
            rig.add(words.address(), 1)
        };
        let graph = rig.stream.capture(enqueue)?;
        for (round, straggler) in [(1, 0), (2, LAST), (3, 1)] {
            (0..=LAST).for_each(|index| flags.set(index, if index == straggler { 1 } else { 2 }));
            if round == 1 { enqueue() } else { graph.launch() }?;
            let end = rig.stream.record()?;
            pause();
            assert!(!end.is_done()?, "round {round}");
            flags.set(straggler, 3);
            assert_eq!(rig.value(words.address())?, round);
        }
        Ok(())
    });
}

#[test]
fn observers_report_failures_and_are_then_let_go() {
    on_gpu(|rig| {
        let (words, probe) = (rig.zeros()?, Arc::<Probe>::default());
        probe.observe(&rig.stream);
        probe.observe(&rig.stream);
        assert_eq!(Arc::strong_count(&probe), 2);
        probe.failed.store(true, Relaxed);
        assert_eq!(kind(rig.value(words.address())), Some(ErrorKind::Timeout));
        assert_eq!(Arc::strong_count(&probe), 1);
        rig.stream.synchronize()
    });
}

#[test]
fn a_dropped_stream_holds_its_observers_until_its_work_is_done() {
    on_gpu(|rig| {
        let (words, flags, probe) =
            (rig.zeros()?, Flags::new(&rig.device)?, Arc::<Probe>::default());
        // SAFETY: the rig's stream outlives the wrapper.
        let borrowed = unsafe { Stream::from_raw(&rig.device, rig.stream.as_raw()) };
        assert_eq!(borrowed, rig.stream);
        for (index, stream) in [borrowed, rig.device.stream()?].into_iter().enumerate() {
            rig.launch(&stream, &SHAPE, words.address(), 1, flags.address(index))?;
            probe.observe(&stream);
            let end = stream.record()?;
            drop(stream);
            assert_eq!(Arc::strong_count(&probe), 2);
            flags.set(index, 1);
            end.wait()?;
            let released = || rig.stream.synchronize().is_ok() && Arc::strong_count(&probe) == 1;
            assert!((0..250).inspect(|_| pause()).any(|_| released()));
        }
        assert_eq!(rig.value(words.address())?, 2);
        Ok(())
    });
}

#[test]
fn a_graph_owns_what_was_captured() {
    on_gpu(|rig| {
        let (words, probe) = (rig.zeros()?, Arc::<Probe>::default());
        let (address, memory) = (words.address(), Arc::downgrade(&words));
        let graph = rig.stream.capture(|| {
            rig.stream.keep_alive([words as _])?;
            rig.add(address, 4)?;
            probe.observe(&rig.stream);
            Ok(())
        })?;
        assert_eq!(rig.value(address)?, 0);
        graph.launch()?;
        graph.launch()?;
        assert_eq!((rig.value(address)?, probe.replays.load(Relaxed)), (8, 2));

        probe.failed.store(true, Relaxed);
        graph.launch()?;
        assert_eq!(memory.strong_count(), 1);
        drop(graph);
        assert_eq!(kind(rig.stream.synchronize()), Some(ErrorKind::Timeout));
        assert_eq!((memory.strong_count(), Arc::strong_count(&probe)), (0, 1));
        Ok(())
    });
}

#[test]
fn a_capture_survives_refusals_allocations_and_drops() {
    on_gpu(|rig| {
        let (stream, outside, words) = (&rig.stream, rig.device.stream()?, rig.zeros()?);
        let graph = stream.capture(|| {
            assert!(stream.is_capturing()? && !outside.is_capturing()?);
            // SAFETY: the range is within the allocation.
            let upload = unsafe { stream.upload(words.address(), &[1]) };
            let refusals = [
                kind(upload),
                kind(rig.value(words.address())),
                kind(stream.record()),
                kind(stream.synchronize()),
                kind(stream.capture(|| Ok(()))),
            ];
            assert_eq!(refusals, [Some(ErrorKind::InvalidArgument); 5]);
            drop(Memory::allocate(&rig.device, BYTES)?);
            let baton = Baton::new(true);
            [&outside, stream, &outside]
                .into_iter()
                .try_for_each(|next| baton.pass(next, || Ok(())))?;
            outside.synchronize()?;
            rig.add(words.address(), 6)
        })?;
        graph.launch()?;
        assert_eq!(rig.value(words.address())?, 6);
        Ok(())
    });
}

#[test]
fn a_capture_ends_on_an_error_or_a_panic() {
    on_gpu(|rig| {
        let words = rig.zeros()?;
        let failed =
            rig.stream.capture(|| rig.add(words.address(), 1).and(Err(Error::unsupported("no"))));
        assert_eq!(kind(failed), Some(ErrorKind::Unsupported));
        assert!(
            catch_unwind(AssertUnwindSafe(|| rig.stream.capture(|| panic!("on purpose")))).is_err()
        );
        rig.stream.capture(|| Ok(()))?.launch()?;
        assert_eq!(rig.value(words.address())?, 0);
        Ok(())
    });
}

#[test]
fn shared_memory_outlives_its_creator_in_every_mapping() {
    on_gpu(|rig| {
        let created = SharedMemory::create(&rig.device, BYTES)?;
        let imported = SharedMemory::import(&rig.device, created.export()?.as_fd(), BYTES)?;
        assert!(created.bytes() >= BYTES && imported.bytes() == created.bytes());
        // SAFETY: the range is the mapping.
        unsafe { rig.stream.zero(created.address(), created.bytes()) }?;
        rig.add(created.address(), 1)?;
        drop(created);
        rig.stream.synchronize()?;
        rig.add(imported.address(), 2)?;
        assert_eq!(rig.value(imported.address())?, 3);
        Ok(())
    });
}
