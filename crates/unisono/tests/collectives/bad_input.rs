//! Wrong arguments, which are named before anything is sent.

use unisono::ErrorKind::InvalidArgument;
use unisono::{Communicator, Gpu, Layout, Op, UniqueId};

use crate::harness::{Member, Setup, expect_error};
use crate::oracle::{pattern, pattern_sum};

/// Checks that each call gets `InvalidArgument` with the phrases after it.
macro_rules! refused {
    ($($call:expr => $($phrase:expr),+;)+) => {
        $(expect_error($call, InvalidArgument, &[$($phrase),+]);)+
    };
}

/// Only rank 1 makes the wrong calls, so the last call works only if they left no trace.
fn on_rank_one(setup: Setup, wrong_calls: impl Fn(&Member) + Sync) {
    setup.run(3, |member| {
        if member.rank == 1 {
            member.alone(|| wrong_calls(&member));
        }
        member.meet();
        let mut buffer = member.hold(&pattern(member.rank, 100));
        member.complete(member.comm.all_reduce(&mut *buffer, Op::Sum));
        member.expect("after the wrong calls", &buffer.to_vec(), &pattern_sum(0..3, 100));
    });
}

pub(crate) fn wrong_arguments_are_named(setup: Setup) {
    on_rank_one(setup, |member| {
        wrong_ranks_and_lengths(member);
        wrong_operators(member);
        wrong_layouts(member);
        wrong_groups(member);
    });
}

fn wrong_ranks_and_lengths(member: &Member) {
    let comm = &member.comm;
    let [mut two, mut six, mut seven] = [2, 6, 7].map(|len| member.zeros::<f32>(len));
    let (two, six, seven) = (&mut *two, &mut *six, &mut *seven);
    refused! {
        comm.send(two, 3) => "send", "`to` is 3", "0 to 2";
        comm.recv(two, usize::MAX) => "recv", "`from`";
        comm.broadcast(two, 3) => "broadcast", "`root` is 3";
        comm.reduce(two, Op::Sum, 3) => "reduce", "`root` is 3";
        comm.gather(two, six, 9) => "gather", "`root` is 9";
        comm.scatter(six, two, 9) => "scatter", "`root` is 9";
        comm.all_reduce_into(six, seven, Op::Sum) => "all-reduce", "`output` has 7", "needs 6";
        comm.broadcast_into(seven, six, 1) => "`output` has 6", "needs 7";
        comm.reduce_into(two, six, Op::Sum, 1) => "`output` has 6", "needs 2";
        comm.gather(two, seven, 1) => "`whole` has 7", "needs 6";
        comm.scatter(seven, two, 1) => "`whole` has 7", "needs 6";
        comm.all_gather(two, seven) => "all-gather", "`whole` has 7", "`shard` has 2";
        comm.reduce_scatter(seven, two, Op::Sum) => "reduce-scatter", "`whole` has 7";
        comm.all_to_all(seven, six) => "all-to-all", "`input` has 7", "3 ranks";
        comm.all_to_all(six, seven) => "`output` has 7", "needs 6";
        comm.gather_in_place(seven, 1) => "has 7", "3 ranks";
        comm.scatter_in_place(seven, 1) => "has 7", "3 ranks";
        comm.all_gather_in_place(seven) => "has 7", "3 ranks";
        comm.reduce_scatter_in_place(seven, Op::Sum) => "has 7", "3 ranks";
        // The bytes could be divided among the ranks, but the elements cannot.
        comm.all_to_all_in_place(&mut *member.zeros::<[u8; 3]>(2)) => "has 2", "3 ranks";
        comm.allocate::<u64>(usize::MAX / 4) => "`len`";
    }
}

fn wrong_operators(member: &Member) {
    let (comm, floats) = (&member.comm, &mut *member.zeros::<f32>(3));
    refused! {
        comm.all_reduce(floats, Op::BitAnd) => "`op`", "and", "f32";
        comm.reduce(floats, Op::BitOr, 0) => "`op`", "or", "f32";
        comm.reduce_scatter_v_in_place(floats, &[1; 3], Op::BitXor) => "`op`", "xor", "f32";
        comm.all_reduce(floats, Op::pre_mul_sum(0.5f64)) => "scalar", "f64", "f32";
    }
}

fn wrong_layouts(member: &Member) {
    let comm = &member.comm;
    let [mut two, mut six, mut other] = [2, 6, 6].map(|len| member.zeros::<f32>(len));
    let (two, six, other) = (&mut *two, &mut *six, &mut *other);
    let at = |offsets| Layout::with_offsets(&[2, 2, 2], offsets);
    refused! {
        comm.all_gather_v(two, six, &[4, 2]) => "all-gather-v", "`layout` has 2 counts";
        comm.all_gather_v(two, six, at(&[0, 2])) => "`layout` has 2 offsets";
        comm.all_gather_v(two, six, &[2, 2, 3]) => "add up to 7", "`whole` has 6";
        comm.all_gather_v(two, six, &[usize::MAX, 2, 5]) => "add up to", "`whole` has 6";
        comm.all_gather_v(two, six, &[2, 3, 1]) => "`shard` has 2", "this rank 3";
        comm.all_gather_v(two, six, at(&[0, 2, 5])) => "rank 2", "offset 5";
        comm.all_gather_v(two, six, at(&[0, usize::MAX, 4])) => "rank 1", "`whole` has 6";
        comm.all_gather_v(two, six, at(&[3, 0, 4])) => "ranks 0 and 2 overlap";
        comm.reduce_scatter_v(six, two, &[2, 1, 3], Op::Sum) => "`shard` has 2", "this rank 1";
        comm.reduce_scatter_v_in_place(six, at(&[0, 1, 4]), Op::Sum) => "ranks 0 and 1 overlap";
        comm.all_to_all_v(six, &[2, 2, 1], other, &[2; 3]) => "`input_layout`", "add up to 5";
        comm.all_to_all_v(six, &[2; 3], other, at(&[0, 0, 4])) => "`output_layout`", "overlap";
        comm.all_to_all_v(six, &[2; 3], other, &[1, 3, 2]) => "sends this rank 2", "expects 3";
        comm.all_to_all_v_in_place(six, at(&[0, 4, 3])) => "ranks 2 and 1 overlap";
    }
}

fn wrong_groups(member: &Member) {
    let comm = &member.comm;
    let [mut first, mut second] = [(); 2].map(|()| member.zeros::<u32>(4));
    refused! {
        comm.group(|g| {
            g.all_reduce(&mut *first, Op::Sum);
            g.recv(&mut *second, 5);
            g.send(&[0u8], 6);
        }) => "`from` is 5";
        comm.scope(|s| s.start(|g| g.send(&*first, 7))?.wait()) => "`to` is 7";
    }
}

pub(crate) fn misplaced_buffers_are_named(setup: Setup) {
    on_rank_one(setup, |member| {
        let (comm, stream) = (&member.comm, member.stream.as_ref().unwrap());
        let gpu = setup.gpu(member.rank).unwrap();
        let mut near = stream.zeros::<f32>(4).unwrap();
        let mut far = gpu.stream().unwrap().zeros::<f32>(4).unwrap();
        // SAFETY: these are elements of `near`, which outlives them.
        let mut shifted = unsafe { unisono::DeviceBuffer::from_raw(stream, near.as_ptr(), 4) };
        let without_gpu = Communicator::local(1).unwrap().remove(0);
        refused! {
            comm.all_reduce_into(&near, &mut [0.0; 4], Op::Sum) => "`output` is on the host";
            comm.all_reduce_into(&[0.0; 4], &mut near, Op::Sum) => "`input` is on the host";
            comm.all_reduce_into(&near, &mut far, Op::Sum) => "different streams";
            comm.all_reduce_into(&near.slice(..3), &mut shifted.slice_mut(1..), Op::Sum)
                => "overlap";
            comm.group(|g| {
                g.all_reduce(&mut near, Op::Sum);
                g.all_reduce(&mut far, Op::Sum);
            }) => "stream";
            comm.group(|g| {
                g.all_reduce(&mut near, Op::Sum);
                g.barrier();
            }) => "host";
            without_gpu.all_reduce(&mut near, Op::Sum) => "GPU";
            near.copy_from_host(&[0.0; 3]) => "`source` has 3", "has 4";
            near.copy_from(&far) => "another stream";
            near.copy_from(&shifted) => "overlaps";
            stream.zeros::<u64>(usize::MAX / 4) => "`len`";
            stream.capture(|| stream.zeros::<u8>(1).map(drop)) => "capturing";
            Gpu::open(Gpu::count().unwrap()) => "no GPU";
        }
    });
}

pub(crate) fn wrong_jobs_are_refused(setup: Setup) {
    let id = UniqueId::local().unwrap();
    let builder = || setup.builder(0);
    refused! {
        builder().local(0) => "`ranks` is 0";
        builder().local(usize::MAX) => "`ranks`";
        builder().local_on(&[]) => "`gpus`";
        builder().join(&id, 2, 2) => "rank", "2";
        builder().join(&id, 0, 0) => "rank", "0";
        builder().set("colour", "red").local(1) => "colour";
        builder().set("algorithm", "fastest").local(1) => "fastest", "two-phase";
        builder().set("timeout", "soon").local(1) => "soon";
        builder().set("gpu_blocks", -1).local(1) => "-1";
        UniqueId::from_bytes(&[1, 2, 3]) => "128";
        "no id".parse::<UniqueId>() => "id";
    }
}
