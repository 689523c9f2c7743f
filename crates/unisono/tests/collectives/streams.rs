//! What only GPUs have: graphs, several streams, and other kernels beside the calls.

use bytemuck::{Pod, Zeroable};
use unisono::{DeviceBuffer, ErrorKind, Op, Stream};
use unisono_device::{Device, Kernel, Launch, Source, compile};

use crate::harness::{Member, Setup, expect_error};
use crate::oracle::{pattern, pattern_sum};

fn stream_of(member: &Member) -> &Stream {
    member.stream.as_ref().expect("the setup has a GPU")
}

pub(crate) fn graphs_replay_on_new_input(setup: Setup) {
    let ranks = setup.afford(3, 3, 2);
    setup.run(ranks, |outer| {
        // The job is dropped at the end, which must return although graphs have used it.
        outer.in_new_job(
            |builder| builder,
            |member| {
                replay(member, 61, 100);
                replay(member, 100_003, setup.afford(100, 100, 10));
                replay(member, 5_000_011, 2);
            },
        );
    });
}

fn replay(member: &Member, len: usize, replays: usize) {
    let (comm, stream, rank, ranks) = (&member.comm, stream_of(member), member.rank, member.ranks);
    let (next, previous) = member.neighbours();
    let [mut input, mut dropped, mut sum, mut copy, mut incoming] =
        member.together(|| [(); 5].map(|()| stream.zeros::<u32>(len).unwrap()));
    let calls = || {
        comm.all_reduce_into(&input, &mut dropped, Op::Sum)?;
        sum.copy_from(&dropped)?;
        comm.broadcast_into(&input, &mut copy, 1)?;
        comm.barrier_on(stream)?;
        comm.group(|g| {
            g.send(&input, next);
            g.recv(&mut incoming, previous);
        })
    };
    let graph = member.together(|| stream.capture(calls)).unwrap();
    drop(dropped);

    let patterns: Vec<_> = (0..ranks).map(|rank| pattern(rank, len + replays)).collect();
    let sums = pattern_sum(0..ranks, len + replays);
    for replay in 0..replays {
        let window = replay..replay + len;
        input.copy_from_host(&patterns[rank][window.clone()]).unwrap();
        graph.launch().unwrap();
        // Launches in a row, and plain calls between them, must keep the ranks in step.
        member.complete(match replay % 3 {
            1 => graph.launch(),
            2 => comm.all_reduce(&mut input, Op::Max),
            _ => Ok(()),
        });
        let results = [(&sum, &sums), (&copy, &patterns[1]), (&incoming, &patterns[previous])];
        for (call, (found, expected)) in ["all-reduce", "broadcast", "recv"].iter().zip(results) {
            let what = format!("{call} of {len} in replay {replay}");
            member.expect(&what, &found.to_vec().expect(&what), &expected[window.clone()]);
        }
    }
}

pub(crate) fn a_failed_replay_frees_the_stream(setup: Setup) {
    setup.run(2, |member| {
        let (stream, rank) = (stream_of(&member), member.rank);
        member.in_new_job(
            |builder| builder,
            |doomed| {
                let mut buffer = stream.zeros::<u32>(100 + rank).unwrap();
                let call = || doomed.comm.all_reduce(&mut buffer, Op::Sum);
                let graph = member.together(|| stream.capture(call));
                let outcome = graph.and_then(|graph| doomed.outcome(graph.launch()));
                expect_error(outcome, ErrorKind::Mismatch, &["count 100,", "count 101,"]);
            },
        );
        replay(&member, 61, 3);
    });
}

pub(crate) fn device_buffers_behave(setup: Setup) {
    setup.run(2, |member| {
        let (comm, stream, rank) = (&member.comm, stream_of(&member), member.rank as u32);
        let mut buffer = member.together(|| stream.upload(&[rank, 10, 0, 0, 7])).unwrap();
        let (mut front, mut back) = buffer.split_at_mut(2);
        comm.all_reduce_into(&front, &mut back.slice_mut(..2), Op::Sum).unwrap();
        front.slice_mut(1..).copy_from(&back.slice(2..)).unwrap();
        assert_eq!(member.together(|| buffer.to_vec()).unwrap(), [rank, 7, 1, 20, 7]);

        // Off the root, the unused buffer need not be on the GPU.
        let mut whole = member.together(|| stream.zeros::<u32>(2)).unwrap();
        let shard = buffer.slice(..1);
        match rank {
            0 => comm.gather(&shard, &mut whole, 0).unwrap(),
            _ => comm.gather(&shard, &mut [], 0).unwrap(),
        }
        assert_eq!(member.together(|| whole.to_vec()).unwrap(), [[0, 1], [0, 0]][member.rank]);

        // Another library's stream and memory, given twice, make a call in place.
        std::mem::forget(stream.clone());
        // SAFETY: the stream now lives for ever, and `buffer` outlives the views.
        let (input, mut output) = unsafe {
            let foreign = Stream::from_raw(&setup.gpu(member.rank).unwrap(), stream.as_raw());
            let view = || DeviceBuffer::from_raw(&foreign, buffer.as_ptr(), 2);
            (view(), view())
        };
        let elapsed = input.stream().time(|| comm.all_reduce_into(&input, &mut output, Op::Sum));
        assert!(!elapsed.unwrap().is_zero());
        assert_eq!(buffer.to_vec().unwrap(), [1, 14, 1, 20, 7]);
    });
}

/// A specialised kernel lets the next one start before it has ended.
pub(crate) fn hot_calls_in_a_row_build_on_each_other(setup: Setup) {
    const LEN: usize = 1_000_003;
    const LENS: [usize; 4] = [LEN, 101, 70_001, 101];
    let body = |member: &Member| {
        let own = pattern(member.rank, LEN);
        let mut buffer = member.together(|| stream_of(member).upload(&own)).unwrap();
        let (mut calls, mut last) = (Vec::new(), String::new());
        // The first laps have the kernels compiled and loaded.
        for laps in [3, 1, 200] {
            for len in LENS.repeat(laps) {
                member.comm.all_reduce(&mut buffer.slice_mut(..len), Op::Sum).unwrap();
                calls.push(len);
            }
            last = member.comm.last_algorithm().unwrap();
            for _ in 0..2 {
                member.complete(Ok(()));
                member.meet();
            }
        }
        assert!(last.ends_with("/specialised"), "{last}");
        // After the first call, each triples what it covers.
        let mut expected = pattern_sum([0, 1, 2], LEN);
        for (start, end) in [(0, 101), (101, 70_001), (70_001, LEN)] {
            let factor =
                3u32.wrapping_pow(calls[1..].iter().filter(|&&it| it >= end).count() as u32);
            expected[start..end].iter_mut().for_each(|it| *it = it.wrapping_mul(factor));
        }
        member.expect("the last result", &buffer.to_vec().unwrap(), &expected);
    };
    setup.run(3, |member| member.in_new_job(|job| job.set("gpu_specialise", "auto"), body));
}

const MATRIX_PRODUCT: &str = r#"
struct Product { const unsigned *left, *right; unsigned *result; unsigned long long side; };

extern "C" __global__ void multiply(Product product) {
    unsigned side = product.side, at = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned row = at / side, column = at % side, sum = 0;
    for (unsigned k = 0; k < side; k++)
        sum += product.left[row * side + k] * product.right[k * side + column];
    product.result[at] = sum;
}
"#;

/// The argument of `multiply`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Product {
    matrices: [usize; 3],
    side: usize,
}

fn load_product(ordinal: usize) -> (Device, Kernel) {
    let device = Device::open(ordinal).unwrap();
    let source = Source { name: "product.cu", text: MATRIX_PRODUCT, headers: &[], options: &[] };
    let image = compile(&source, device.compute_capability()).unwrap();
    let kernel = Kernel::load(&device, &image, "multiply").unwrap();
    (device, kernel)
}

/// The calls of both communicators must be able to run at once while a product fills the GPU.
pub(crate) fn opposite_orders_beside_a_matrix_product(setup: Setup) {
    const SIDE: usize = 1024;
    const LEN: usize = 1_000_003;
    // Loading waits for resident kernels, so it comes before any rank launches one.
    let kernels = [0, 1].map(|rank| load_product(setup.gpu(rank).unwrap().ordinal()));
    setup.run(2, |first| {
        let (rank, gpu) = (first.rank, setup.gpu(first.rank).unwrap());
        let streams = [(); 3].map(|()| gpu.stream().unwrap());
        let (device, kernel) = &kernels[rank];
        let factor = pattern(rank, SIDE * SIDE);
        let matrices = [(); 3].map(|()| streams[2].upload(&factor).unwrap());
        let product =
            Product { matrices: matrices.each_ref().map(|m| m.as_ptr().addr()), side: SIDE };
        let blocks = (SIDE * SIDE / 256) as u32;
        let launch = Launch { blocks, threads: 256, shared_bytes: 0, overlap_previous: false };
        // SAFETY: the stream is of this device, and outlives its wrapper.
        let busy = unsafe { unisono_device::Stream::from_raw(device, streams[2].as_raw()) };

        let body = |second: &Member| {
            let inputs =
                [0, 1].map(|job| streams[job].upload(&pattern(2 * job + rank, LEN)).unwrap());
            let mut outputs = [0, 1].map(|job| streams[job].zeros::<u32>(LEN).unwrap());
            first.meet();
            for round in 0..20 {
                // SAFETY: the argument is three matrices of this side, with a thread an element.
                unsafe { kernel.launch(&busy, &launch, bytemuck::bytes_of(&product)) }.unwrap();
                let len = [LEN, 101][round % 2];
                for job in [rank, 1 - rank] {
                    let (input, mut output) =
                        (inputs[job].slice(..len), outputs[job].slice_mut(..len));
                    [&first, second][job]
                        .comm
                        .all_reduce_into(&input, &mut output, Op::Sum)
                        .unwrap();
                }
            }
            first.together(|| streams.iter().for_each(|stream| stream.synchronize().unwrap()));
            for (job, output) in outputs.iter().enumerate() {
                let expected = pattern_sum([2 * job, 2 * job + 1], LEN);
                first.expect(&format!("communicator {job}"), &output.to_vec().unwrap(), &expected);
            }
        };
        first.in_new_job(|builder| builder, body);

        let term = |k: usize| factor[k].wrapping_mul(factor[k * SIDE]);
        let corner = (0..SIDE).map(term).fold(0, u32::wrapping_add);
        assert_eq!(matrices[2].slice(..1).to_vec().unwrap(), [corner]);
    });
}

/// Rank 0's second call of one communicator must not wait for the other's call on its old stream,
/// which rank 1 makes only afterwards.
pub(crate) fn changing_streams_waits_for_no_other_work(setup: Setup) {
    setup.run(2, |first| {
        let (usual, other) = (stream_of(&first), setup.gpu(first.rank).unwrap().stream().unwrap());
        let second = first.comm.split(Some(0), 0).unwrap().unwrap();
        let calls = match first.rank {
            0 => [(&first.comm, usual), (&second, usual), (&first.comm, &other)],
            _ => [(&first.comm, usual), (&first.comm, usual), (&second, usual)],
        };
        let mut buffers = calls.map(|(_, stream)| stream.upload(&[first.rank as u32 + 1]).unwrap());
        first.meet();
        for ((comm, _), buffer) in calls.iter().zip(&mut buffers) {
            comm.all_reduce(buffer, Op::Sum).unwrap();
        }
        assert_eq!(buffers.map(|buffer| buffer.to_vec().unwrap()), [[3]; 3]);
    });
}

/// More launches than the driver queues for a stream whose first kernel is waiting.
pub(crate) fn one_thread_drives_a_long_group(setup: Setup) {
    const CALLS: usize = 3000;
    let members = setup.members(2);
    let upload = |member: &Member| stream_of(member).upload(&pattern(member.rank, CALLS)).unwrap();
    let mut buffers: Vec<_> = members.iter().map(upload).collect();
    let single = |buffer: &DeviceBuffer<u32>, at| {
        // SAFETY: the elements are distinct, and their buffer outlives them.
        unsafe { DeviceBuffer::from_raw(buffer.stream(), buffer.as_ptr().wrapping_add(at), 1) }
    };
    let mut elements: Vec<Vec<_>> =
        buffers.iter().map(|it| (0..CALLS).map(|at| single(it, at)).collect()).collect();
    unisono::group(|groups| {
        for (member, elements) in members.iter().zip(&mut elements) {
            elements.iter_mut().for_each(|it| groups.on(&member.comm).all_reduce(it, Op::Sum));
        }
    })
    .unwrap();
    for buffer in &mut buffers {
        members[0].expect("a long group", &buffer.to_vec().unwrap(), &pattern_sum(0..2, CALLS));
    }
}
