//! Schedules that between them have every key, name and form of step.

use std::{fs, thread};

use unisono::schedule::Schedule;
use unisono::{Collective, Communicator, Op, Result};
use unisono_formats::Placements;
use unisono_schedule::Form::{Coded, Plain, Rounded, Wide};
use unisono_schedule::Operand::{Peer, Scratch};
use unisono_schedule::operands::{input, output};
use unisono_schedule::{Channel, Coding, IslandStep, Protocol, Step};

use crate::version_1;

fn load(name: &str) -> Schedule {
    Schedule::load(version_1(&format!("schedules/{name}.json"))).unwrap()
}

fn step(name: &str, rank: usize, index: usize) -> Step {
    load(name).as_file().schedule.shares[rank].steps[index].clone()
}

#[test]
fn each_serves_the_calls_that_it_did() {
    use Collective::*;
    let expected = [
        ("coded-chain", AllReduce, None, None),
        ("crossed-sum", CustomReduce, None, None),
        ("deal", Scatter, Some(1), None),
        ("from-last", Broadcast, Some(1), Some(Protocol::Port)),
        ("halves", AllGather, None, Some(Protocol::Bulk)),
        ("island-sum", AllReduce, None, None),
        ("pass", SendRecv, None, None),
        ("staged-exchange", AllToAll, None, None),
        ("sum-at-last", Reduce, Some(1), None),
        ("swap-sums", ReduceScatter, None, Some(Protocol::Direct)),
        ("switch-sum", AllReduce, None, Some(Protocol::Switch)),
        ("to-first", Gather, Some(0), None),
        ("wide-chain", AllReduce, None, Some(Protocol::Packets)),
    ];
    assert_eq!(fs::read_dir(version_1("schedules")).unwrap().count(), expected.len());
    for (name, collective, root, protocol) in expected {
        let schedule = load(name);
        let file = schedule.as_file();
        assert_eq!(
            (schedule.name(), schedule.collective(), schedule.root(), file.protocol),
            (name, collective, root, protocol)
        );
        assert_eq!(schedule.sizes(), if name == "wide-chain" { 16..=4096 } else { 0..=u64::MAX });
        assert_eq!(schedule.pieces(), if name == "halves" { 2 } else { 1 });
        let (in_place, out_of_place) = (name != "crossed-sum", name != "from-last");
        assert_eq!(file.placements, Placements { in_place, out_of_place }, "{name}");
        assert_eq!(Schedule::parse(&schedule.to_json().unwrap()).unwrap().as_file(), file);
    }
}

#[test]
fn operands_keep_their_forms() {
    let coded = |codec, wide| Coded(Coding { codec, wide });
    for (step, source, target) in [
        (step("wide-chain", 0, 0), input(0), Peer(1, Plain)),
        (step("wide-chain", 0, 1), Peer(2, Rounded), output(0)),
        (step("wide-chain", 1, 1), Scratch(0, Wide), Peer(2, Wide)),
        (step("coded-chain", 1, 0), Peer(0, coded(0, false)), Peer(2, coded(1, true))),
        (step("coded-chain", 1, 1), Peer(2, coded(1, false)), Scratch(0, coded(1, false))),
        (step("halves", 1, 3), Peer(0, Plain), output(1)),
    ] {
        assert_eq!((step.sources[0], step.targets[0]), (source, target));
    }
    let numbers = |name| (load(name).is_ordered(), load(name).roundings());
    assert_eq!([numbers("wide-chain"), numbers("island-sum")], [(true, 1), (false, 2)]);
}

#[test]
fn steps_keep_their_marks() {
    let [first, second] = [0, 1].map(|index| step("wide-chain", 1, index));
    assert_eq!((first.lane, first.after, first.completes), (1, vec![], false));
    assert_eq!((second.lane, second.after), (0, vec![0]));
    assert!(step("wide-chain", 2, 0).completes);
    assert_eq!(Some(step("coded-chain", 1, 1).extent), output(0).chunk());
    assert_eq!([3, 4].map(|index| step("staged-exchange", 0, index).stage), [0, 1]);

    let hosts = load("island-sum").as_file().schedule.hosts.clone();
    assert_eq!([0, 1, 2].map(|rank| hosts.host_of(rank)), [0, 0, 1]);
    assert_eq!(
        [("island-sum", 2, 0), ("island-sum", 1, 1), ("staged-exchange", 0, 1)]
            .map(|(name, rank, index)| step(name, rank, index).island.unwrap()),
        [IslandStep::Reduce(2), IslandStep::Broadcast(0), IslandStep::Transfer]
    );
    assert_eq!(
        [("halves", 0), ("halves", 1), ("from-last", 0), ("switch-sum", 0)]
            .map(|(name, index)| step(name, 0, index).channel.unwrap()),
        [Channel::Packets, Channel::Bulk, Channel::Port, Channel::Switch]
    );
}

/// Each rank's output of `outputs` elements, from an input that counts up from ten times its rank.
fn results(
    name: &str,
    [inputs, outputs]: [usize; 2],
    call: impl Fn(&Communicator, &[f32], &mut [f32]) -> Result<()> + Sync,
) -> Vec<Vec<f32>> {
    let schedule = load(name);
    let ranks = Communicator::builder().schedule(&schedule).local(schedule.ranks()).unwrap();
    let run = |comm: Communicator| {
        let input: Vec<_> = (0..inputs).map(|it| (10 * comm.rank() + it) as f32).collect();
        let mut output = vec![-1.0; outputs];
        call(&comm, &input, &mut output).unwrap();
        let used = comm.last_algorithm().unwrap().to_string();
        assert!(used.starts_with(name), "{used}");
        output
    };
    thread::scope(|scope| {
        let threads: Vec<_> = ranks.into_iter().map(|comm| scope.spawn(|| run(comm))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn jobs_run_them() {
    for name in ["wide-chain", "coded-chain", "island-sum"] {
        let averages = results(name, [4, 4], |comm, input, output| {
            output.copy_from_slice(input);
            comm.all_reduce(output, Op::Avg)
        });
        assert_eq!(averages, [[10.0, 11.0, 12.0, 13.0]; 3], "{name}");
    }
    assert_eq!(
        results("halves", [2, 4], |comm, input, output| comm.all_gather(input, output)),
        [[0.0, 1.0, 10.0, 11.0]; 2]
    );
    assert_eq!(
        results("staged-exchange", [3, 3], |comm, input, output| comm.all_to_all(input, output)),
        [[0.0, 10.0, 20.0], [1.0, 11.0, 21.0], [2.0, 12.0, 22.0]]
    );
    let crossed = results("crossed-sum", [2, 1], |comm, input, output| {
        comm.custom_reduce("crossed-sum", input, output, Op::Sum)
    });
    assert_eq!(crossed, [[-1.0], [11.0]]);
}
