//! The executor runs all-reduce over a port and over the switch.

use std::sync::Barrier;

use unisono::{Communicator, ErrorKind, Gpu, Op, Stream};

use super::Bench;
use super::switch::switched_gpus;
use crate::{assert_fails, assert_same, builder, run};

/// Sums of these are exact in any order.
fn values(rank: usize, step: usize, count: usize) -> Vec<f32> {
    (0..count).map(|at| ((at * (rank + 2) + step) % 1021) as f32).collect()
}

/// In place from a graph, and out of place.
pub(super) fn all_reduces(comm: &Communicator, stream: &Stream, counts: &[usize], algorithm: &str) {
    let rank = comm.rank();
    // Under a memory checker, waiting for one stream also waits for kernels on the others.
    let settle = || {
        if std::env::var_os("UNISONO_TEST_LOCKSTEP").is_some() {
            comm.barrier().and(stream.synchronize()).and(comm.barrier()).unwrap();
        }
    };
    for &count in counts {
        let sums = |step| {
            let add = |sums: Vec<f32>, next| {
                sums.iter().zip(values(next, step, count)).map(|(a, b)| a + b).collect()
            };
            (1..comm.ranks()).fold(values(0, step, count), add)
        };
        let [mut first, mut second] = [0, 1].map(|_| stream.zeros::<f32>(count).unwrap());
        let graph = stream.capture(|| comm.all_reduce(&mut first, Op::Sum)).unwrap();
        assert_eq!(comm.last_algorithm().unwrap(), algorithm);
        settle();
        for step in 0..2 {
            first.copy_from_host(&values(rank, step, count)).and_then(|()| graph.launch()).unwrap();
            settle();
            assert_same(&first.to_vec().unwrap(), &sums(step), "in place");
        }
        first.copy_from_host(&values(rank, 2, count)).unwrap();
        comm.all_reduce_into(&first, &mut second, Op::Sum).unwrap();
        settle();
        assert_same(&second.to_vec().unwrap(), &sums(2), "out of place");
        assert_same(&first.to_vec().unwrap(), &values(rank, 2, count), "the input");
    }
}

#[test]
fn all_reduce_goes_over_a_port() {
    let Some(bench) = Bench::take() else { return };
    // The last takes several rounds.
    for (path, counts) in
        [("direct", &[0, 1, 30_001, 9_000_001][..]), ("staged", &[2, 30_001]), ("host", &[30_001])]
    {
        let builder = bench.builder().set("protocol", "port").set("algorithm", "two-phase");
        run(vec![builder.set("gpu_path", path).set("gpu_blocks", 2); 3], |comm| {
            all_reduces(&comm, &bench.gpu.stream().unwrap(), counts, "two-phase/port");
        });
    }
}

#[test]
fn a_kernel_for_one_round_sums_every_length_of_tile() {
    let Some(bench) = Bench::take() else { return };
    let builder = bench.builder().set("gpu_specialise", "auto").set("gpu_blocks", 2);
    run(vec![builder.set("protocol", "direct").set("algorithm", "two-phase"); 2], |comm| {
        let stream = bench.gpu.stream().unwrap();
        let [mut first, mut second] = [0, 1].map(|_| stream.zeros::<f32>(100).unwrap());
        comm.barrier().unwrap();
        for _ in 0..5 {
            comm.all_reduce(&mut first, Op::Sum).unwrap();
            comm.all_reduce_into(&first, &mut second, Op::Sum).unwrap();
            // The kernel is loaded once both streams are idle.
            for _ in 0..2 {
                stream.synchronize().and_then(|()| comm.barrier()).unwrap();
            }
        }
        all_reduces(
            &comm,
            &stream,
            &[0, 1, 100, 4096, 9001, 50_003],
            "two-phase/direct/specialised",
        );
    });
}

#[test]
fn an_abort_ends_a_call_over_a_port() {
    let Some(bench) = Bench::take() else { return };
    let is_waiting = Barrier::new(2);
    run(vec![bench.builder().set("protocol", "port"); 2], |comm| {
        let mut buffer = bench.gpu.stream().unwrap().zeros::<f32>(1000).unwrap();
        let enqueued = (comm.rank() == 0).then(|| comm.all_reduce(&mut buffer, Op::Sum));
        is_waiting.wait();
        let Some(enqueued) = enqueued else { return comm.abort() };
        let outcome = enqueued.and_then(|()| buffer.to_vec());
        assert_eq!(assert_fails(outcome, ErrorKind::Aborted, "aborted").rank(), Some(1));
    });
}

#[test]
fn the_switch_is_refused_at_the_join_on_a_shared_gpu() {
    let Some(bench) = Bench::take() else { return };
    assert_fails(
        bench.builder().set("protocol", "switch").local(2),
        ErrorKind::Unsupported,
        "share a GPU",
    );
}

#[test]
fn all_reduce_goes_over_the_switch() {
    let Some(_bench) = Bench::take() else { return };
    let Some(gpus) = switched_gpus() else { return };
    let builder =
        builder().set("protocol", "switch").set("gpu_specialise", "off").set("gpu_blocks", 2);
    let on = |gpu: &Gpu| builder.clone().gpu(gpu);
    run(gpus.iter().map(on), |comm| {
        let stream = gpus[comm.rank()].stream().unwrap();
        all_reduces(&comm, &stream, &[0, 1, 30_001], "two-phase/switch");
        take_an_extra_round_on_rank_0(&comm, &stream);
        all_reduces(&comm, &stream, &[30_001], "two-phase/switch");

        let mut rank = stream.upload(&[comm.rank() as f32]).unwrap();
        comm.all_reduce(&mut rank, Op::Max).unwrap();
        assert_eq!(comm.last_algorithm().unwrap(), "two-phase/bulk");
        assert_eq!(rank.to_vec().unwrap(), [(comm.ranks() - 1) as f32]);
    });
}

/// Rank 0 alone has a second tile, so its second block's staging areas fall out of step.
fn take_an_extra_round_on_rank_0(comm: &Communicator, stream: &Stream) {
    let own = if comm.rank() == 0 { 20_000 } else { 1 };
    let counts =
        Vec::from_iter((0..comm.ranks()).map(|peer| if peer == comm.rank() { own } else { 1 }));
    let [input, mut output] = [0, 1].map(|_| stream.zeros::<f32>(counts.iter().sum()).unwrap());
    comm.all_to_all_v(&input, &counts, &mut output, &counts)
        .and_then(|()| stream.synchronize())
        .unwrap();
}
