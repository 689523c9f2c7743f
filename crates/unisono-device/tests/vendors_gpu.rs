//! NVIDIA's driver as a device runtime, and the real NCCL, on a real GPU.

mod devices;
#[expect(dead_code, reason = "only its GPU is needed")]
mod rig;

use std::sync::atomic::Ordering::SeqCst;

use devices::collectives::call;
use devices::runtime::{Words, conform};
use devices::{Bench, Member, each, eventually, join};
use rig::on_gpu;
use unisono_device::{Device, IslandCall, Library, Platform, RawStream, Stream};
use unisono_types::{Collective, ErrorKind, Result};

fn bench(stream: &Stream) -> Result<Bench> {
    let device = Platform::Cuda.open(stream.device().ordinal(), None)?;
    Ok(Bench { device, stream: RawStream(stream.as_raw() as usize) })
}

/// Runs `test` on an island of that many GPUs, since NCCL does not let members share one.
fn on_nccl(members: usize, test: impl Fn(&[Member]) -> Result<()>) {
    on_gpu(|_| {
        let nccl = match Library::Nccl.load(None) {
            Ok(nccl) if members <= Device::count()? => nccl,
            outcome => {
                let reason = outcome.err().map_or("too few GPUs".into(), |error| error.to_string());
                eprintln!("skipped: {reason}");
                return Ok(());
            }
        };
        let streams = (0..members).map(|ordinal| Device::open(ordinal)?.stream());
        let streams = streams.collect::<Result<Vec<_>>>()?;
        let seats = streams.iter().map(|stream| Ok((nccl.clone(), bench(stream)?)));
        let members = join(&seats.collect::<Result<Vec<_>>>()?);
        test(&members.into_iter().collect::<Result<Vec<_>>>()?)
    });
}

#[test]
fn the_runtime_conforms() {
    on_gpu(|rig| {
        let (bench, other) = (bench(&rig.stream)?, rig.device.stream()?);
        conform(&bench, RawStream(other.as_raw() as usize))?;
        conform(&Bench { stream: RawStream(0), ..bench.clone() }, bench.stream)
    });
}

#[test]
fn a_graph_replays_posts_and_holds() {
    on_gpu(|rig| {
        let bench = bench(&rig.stream)?;
        let words = Words::new(&bench)?;
        // SAFETY: the stream is the device's, and the words outlive its work.
        let graph = rig.stream.capture(|| unsafe {
            assert!(bench.device.is_capturing(bench.stream)?);
            bench.device.hold(bench.stream, words.address(0), 1)?;
            bench.device.post(bench.stream, words.address(1), 2)
        })?;
        for _ in 0..3 {
            words[0].store(0, SeqCst);
            graph.launch()?;
            assert_eq!(words[1].load(SeqCst), 0);
            words[0].store(1, SeqCst);
            eventually(|| words[1].swap(0, SeqCst) == 2);
        }
        rig.stream.synchronize()
    });
}

#[test]
fn nccl_conforms() {
    for members in [1, 2] {
        on_nccl(members, |members| each(members, |_, one| one.conform()).into_iter().collect());
    }
}

#[test]
fn an_abort_frees_the_stream_of_a_member_that_is_left_alone() {
    on_nccl(2, |members| {
        let memory = each(members, |_, member| member.bench.upload(&[0; 2]).unwrap());
        let broadcast = |number: usize| {
            let (input, output) = (memory[number].address, memory[number].address);
            members[number].perform(&[IslandCall {
                input,
                output,
                ..call(Collective::Broadcast, 1, 2)
            }])
        };
        each(members, |number, _| broadcast(number)).into_iter().collect::<Result<()>>()?;
        broadcast(0)?;
        members.iter().for_each(|member| member.island.abort());
        members[0].bench.synchronize()?;
        assert_eq!(broadcast(0).unwrap_err().kind(), ErrorKind::Aborted);
        Ok(())
    });
}
