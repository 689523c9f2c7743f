use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::Ordering::SeqCst;

use unisono_device::{Direction, Platform, RawStream};
use unisono_stand_ins::{StandIn, runtime_path};
use unisono_types::{ErrorKind, Result};

use crate::devices::runtime::{Words, conform};
use crate::devices::{Bench, eventually};
use crate::{assert_passes, assert_says, bench, child, role};

fn on_each(test: impl Fn(&StandIn) -> Result<()>) {
    for &platform in Platform::ALL {
        let outcome = StandIn::unused(platform).and_then(|stand_in| test(&stand_in));
        outcome.unwrap_or_else(|error| panic!("{platform}: {error}"));
    }
}

/// The vendor's names of the functions that copy and free.
fn names(platform: Platform) -> [&'static str; 2] {
    match platform {
        Platform::Cuda => ["cuMemcpyAsync", "cuMemFree_v2"],
        Platform::Cudart | Platform::Xpu => ["cudaMemcpyAsync", "cudaFree"],
        Platform::Hip => ["hipMemcpyAsync", "hipFree"],
        Platform::Maca => ["mcMemcpyAsync", "mcFree"],
        Platform::Musa => ["musaMemcpyAsync", "musaFree"],
        Platform::Cnrt => ["cnrtMemcpyAsync", "cnrtFree"],
        Platform::Ascend => ["aclrtMemcpyAsync", "aclrtFree"],
    }
}

#[test]
fn every_runtime_conforms() {
    on_each(|stand_in| {
        let bench = bench(stand_in);
        conform(&bench, stand_in.stream())?;
        conform(&Bench { stream: RawStream(0), ..bench.clone() }, bench.stream)
    });
}

#[test]
fn cuda_uses_its_kernel_only_with_nvrtc() -> Result<()> {
    if role().is_none() {
        assert_passes(child("without").env("UNISONO_NVRTC", "/nowhere").spawn().unwrap());
    }
    let stand_in = StandIn::unused(Platform::Cuda)?;
    conform(&bench(&stand_in), stand_in.stream())?;
    assert_eq!(stand_in.calls("cuLaunchKernelEx") != 0, unisono_device::nvrtc_info().is_ok());
    assert_eq!(stand_in.calls("cuLaunchHostFunc") > 1, unisono_device::nvrtc_info().is_err());
    Ok(())
}

#[test]
fn a_graph_replays_posts_and_holds() {
    on_each(|stand_in| {
        let bench = bench(stand_in);
        let (Bench { device, stream }, words) = (bench.clone(), Words::new(&bench)?);
        // SAFETY: the stream is the device's, and the words outlive its work.
        let graph = stand_in.capture(stream, || unsafe {
            assert!(device.is_capturing(stream)?);
            device.post(stream, words.address(1), 5)?;
            device.hold(stream, words.address(0), 6)?;
            device.post(stream, words.address(0), 0)
        })?;
        for _ in 0..3 {
            assert_eq!(words[1].load(SeqCst), 0);
            stand_in.replay(stream, graph);
            eventually(|| words[1].swap(0, SeqCst) == 5);
            words[0].store(6, SeqCst);
            stand_in.synchronize(stream);
            assert_eq!(words[0].load(SeqCst), 0);
        }
        Ok(())
    });
}

#[test]
fn one_held_stream_does_not_stop_another() {
    on_each(|stand_in| {
        let (held, free) = (bench(stand_in), bench(stand_in));
        let words = Words::new(&held)?;
        // SAFETY: the streams are the device's, and the words outlive their work.
        unsafe {
            held.device.hold(held.stream, words.address(0), 1)?;
            held.device.post(held.stream, words.address(1), 2)?;
            free.device.post(free.stream, words.address(0), 1)?;
        }
        held.synchronize()?;
        assert_eq!(words[1].load(SeqCst), 2);
        [held, free].iter().for_each(|bench| stand_in.destroy(bench.stream));
        Ok(())
    });
}

#[test]
fn the_callers_device_stays_current() {
    on_each(|stand_in| {
        let other = StandIn::unused(stand_in.runtime.platform())?;
        other.as_current(|| {
            let inside = stand_in.as_current(|| stand_in.current_ordinal());
            assert_eq!(inside, Some(stand_in.runtime.ordinal()));
            StandIn::unused(stand_in.runtime.platform())?;
            conform(&bench(stand_in), RawStream(0))?;
            assert_eq!(other.current_ordinal(), Some(other.runtime.ordinal()));
            Ok(())
        })
    });
}

#[test]
fn dropped_memory_is_freed() {
    // A GPU's releases wait for all of the process's streams, which other tests hold.
    if role().is_none() {
        return assert_passes(child("alone").spawn().unwrap());
    }
    on_each(|stand_in| {
        let (memory, [_, free]) =
            (stand_in.runtime.allocate(9)?, names(stand_in.runtime.platform()));
        stand_in.upload(RawStream(0), memory.address + 1, b"contents");
        assert_eq!(bench(stand_in).download(&memory)?[1..], *b"contents");
        assert_eq!(stand_in.download(RawStream(0), memory.address + 6, 3), b"nts");
        assert_eq!(stand_in.calls(free), 0);
        drop(memory);
        eventually(|| stand_in.calls(free) == 1);
        Ok(())
    });
}

#[test]
fn an_unknown_code_is_an_error_that_names_its_source() {
    on_each(|stand_in| {
        let (device, platform) = (&stand_in.runtime, stand_in.runtime.platform());
        let (memory, [copy, _]) = (device.allocate(2)?, names(platform));
        stand_in.inject(&format!("{copy}=98765"));
        // SAFETY: both bytes are in the allocation.
        let outcome = unsafe {
            device.copy(RawStream(0), Direction::Within, memory.address, memory.address + 1, 1)
        };
        let path = runtime_path(platform);
        let parts = [copy, "98765", path.to_str().unwrap(), "UNISONO_RUNTIME_PATH"];
        // The driver's errors are those of the rest of the crate.
        let named = if platform == Platform::Cuda { 2 } else { parts.len() };
        assert_says(outcome, ErrorKind::Device, &parts[..named]);
        Ok(())
    });
}

#[test]
fn a_failed_query_is_not_taken_for_either_answer() -> Result<()> {
    for (platform, query) in [
        (Platform::Hip, "hipEventQuery"),
        (Platform::Cnrt, "cnrtQueryNotifier"),
        (Platform::Ascend, "aclrtQueryEventStatus"),
    ] {
        let stand_in = StandIn::unused(platform)?;
        stand_in.inject(&format!("{query}=719"));
        assert_says(bench(&stand_in).synchronize(), ErrorKind::Device, &[query, "719"]);
    }
    Ok(())
}

#[test]
fn a_device_that_is_not_there_is_refused() {
    for &platform in Platform::ALL {
        assert_says(StandIn::open(platform, 1 << 32), ErrorKind::InvalidArgument, &["sees 1024"]);
    }
}

#[test]
fn the_host_cannot_read_a_stand_ins_memory() -> Result<()> {
    if role().is_none() {
        assert_eq!(child("reader").output().unwrap().status.signal(), Some(libc::SIGSEGV));
        return Ok(());
    }
    let memory = StandIn::unused(Platform::Hip)?.runtime.allocate(1)?;
    // SAFETY: none. The process is there to crash, and to leave no core.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        (memory.address as *const u8).read_volatile();
    }
    Ok(())
}
