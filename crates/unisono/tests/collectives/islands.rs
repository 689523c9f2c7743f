//! What only jobs with islands can get wrong.

use unisono::{DataType, ErrorKind, Op};

use crate::failures::{USUAL, attempt, expect_failure, in_doomed_job};
use crate::harness::{Runner, Setup, TIMEOUT};
use crate::oracle::{Case, Kind, Operator, pattern, pattern_sum};

pub(crate) fn libraries_do_their_part(setup: Setup) {
    setup.run(setup.fewest_ranks(), |member| {
        let runner = setup.runner(member.rank).unwrap();
        let has_partner =
            member.hosts.iter().filter(|&&it| it == member.hosts[member.rank]).count() > 1;
        let library = runner.library().filter(|_| has_partner);
        let used = |case| attempt(&member, case).map(|()| member.comm.last_algorithm().unwrap());
        let expected = |algorithm| match library {
            Some(library) if setup.runners().len() == 1 => library.to_string(),
            Some(library) => format!("{algorithm}/{library}"),
            None => format!("{algorithm}/bulk"),
        };
        assert_eq!(used(Case { count: 1000, ..USUAL }).unwrap(), expected("hierarchical-small"));
        assert_eq!(used(Case { count: 99_999, ..USUAL }).unwrap(), expected("hierarchical"));
        // No library has this, so it only brings the members' data together.
        let lacking = Case { data_type: DataType::F8E4M3, operator: Operator::Avg, ..USUAL };
        let composed = used(Case { kind: Kind::ReduceScatterV, ..lacking }).unwrap();
        assert!(library.is_none_or(|it| composed == format!("hierarchical/{it}")), "{composed}");
        assert_eq!(member.comm.hosts() > 1, setup.spans_hosts || setup.runners().len() > 1);
    });
}

pub(crate) fn islands_survive_a_split_and_a_shrink(setup: Setup) {
    setup.run(6, |member| {
        let sum_of = |comm, ranks: &[usize]| {
            let child = member.in_communicator(comm);
            let mut buffer = child.hold(&pattern(member.rank, 70_001));
            child.complete(child.comm.all_reduce(&mut *buffer, Op::Sum));
            child.expect("sum", &buffer.to_vec(), &pattern_sum(ranks.iter().copied(), 70_001));
            let library =
                setup.runner(member.rank).unwrap().library().filter(|_| member.rank % 3 == 0);
            let used = child.comm.last_algorithm().unwrap();
            assert!(library.is_none_or(|it| used.ends_with(it.name())), "{used}");
        };
        let color = u32::from(member.rank > 3);
        let half = member.comm.split(Some(color), -(member.rank as i64)).unwrap().unwrap();
        sum_of(half, if color == 0 { &[0, 1, 2, 3] } else { &[4, 5] });
        // The failure that follows may overtake it.
        let _ = member.comm.barrier();
        if member.rank != 5 {
            assert_eq!(attempt(&member, USUAL).unwrap_err().rank(), Some(5));
            sum_of(member.comm.shrink().unwrap(), &[0, 1, 2, 3, 4]);
        }
    });
}

pub(crate) fn streams_take_turns_and_graphs_replay(setup: Setup) {
    const LEN: usize = 200_003;
    setup.run(setup.fewest_ranks(), |member| {
        let (comm, ranks) = (&member.comm, member.ranks);
        let mut other = member.in_communicator(comm.split(Some(0), 0).unwrap().unwrap());
        other.stand_in.iter_mut().for_each(|(device, stream)| *stream = device.stream());
        let (mut first, mut second) = (member.hold(&pattern(member.rank, LEN)), other.zeros(LEN));
        second.write(0, &pattern(member.rank + 1, LEN));
        comm.all_reduce(&mut *first, Op::Sum).unwrap();
        other.complete(comm.all_reduce(&mut *second, Op::Sum));
        member.expect("first", &first.to_vec(), &pattern_sum(0..ranks, LEN));
        member.expect("second", &second.to_vec(), &pattern_sum(1..ranks + 1, LEN));

        let graph = member.stand_in.as_ref().map(|(device, stream)| {
            (
                device,
                *stream,
                device.capture(*stream, || comm.all_reduce(&mut *first, Op::Sum)).unwrap(),
            )
        });
        for round in 0..3 {
            first.write(0, &pattern(member.rank + round, LEN));
            match graph {
                Some((device, stream, graph)) => device.replay(stream, graph),
                None => comm.all_reduce(&mut *first, Op::Sum).unwrap(),
            }
            member.expect("replay", &first.to_vec(), &pattern_sum(round..ranks + round, LEN));
            // It needs more memory than the graph was made with.
            attempt(&member, Case { count: 300_000 << round, ..USUAL }).unwrap();
        }
    });
}

pub(crate) fn communicators_share_a_stream_in_the_order_of_their_group(setup: Setup) {
    setup.run(4, |member| {
        let other = member.comm.split(Some(0), 0).unwrap().unwrap();
        for _ in 0..20 {
            let mut buffers = [0, 1].map(|it| member.hold(&pattern(member.rank + it, 100)));
            member.complete(unisono::group(|g| {
                for (comm, buffer) in [&member.comm, &other].into_iter().zip(&mut buffers) {
                    g.on(comm).all_reduce(&mut **buffer, Op::Sum);
                }
            }));
            member.expect("second", &buffers[1].to_vec(), &pattern_sum(1..5, 100));
        }
    });
}

pub(crate) fn a_replay_beside_another_call_is_an_error(setup: Setup) {
    setup.run(2, |member| {
        in_doomed_job(&member, TIMEOUT, |doomed| {
            let ((device, stream), mut buffer) =
                (doomed.stand_in.clone().unwrap(), doomed.zeros::<u32>(8));
            let mut call = || doomed.comm.all_reduce(&mut *buffer, Op::Sum);
            let mut outcome = Ok(());
            // Neither can end, since the other rank makes no call.
            if doomed.rank == 0 {
                let (graph, aside) = (device.capture(stream, &mut call).unwrap(), device.stream());
                call().unwrap();
                device.replay(aside, graph);
                device.synchronize(aside);
                outcome = doomed.outcome(Ok(()));
            }
            let kind = [ErrorKind::InvalidArgument, ErrorKind::PeerLost][doomed.rank];
            expect_failure(doomed, outcome, kind, &["rank 0", "a graph was replayed while"]);
        });
    });
}

/// The process stays, since MPI waits for the others when it ends.
pub(crate) fn an_exit_is_noticed_though_mpi_waits(setup: Setup) {
    for leaver in [0, 1] {
        setup.run(4, |member| {
            let _ = member.comm.barrier();
            if member.rank == leaver {
                return std::mem::forget(member);
            }
            let error = attempt(&member, USUAL).unwrap_err();
            assert_eq!(
                (error.kind(), error.rank()),
                (ErrorKind::PeerLost, Some(leaver)),
                "{error}"
            );
        });
    }
}

pub(crate) fn a_vendors_failure_reaches_every_rank(setup: Setup) {
    let faults = [
        ("ncclReduce=3", &["rank 3", "ncclReduce", "3"][..]),
        ("ncclBroadcast=77", &["rank 3", "ncclBroadcast", "77"]),
        ("hipMemcpyAsync=1", &["rank 3", "hipMemcpyAsync"]),
        ("async=3", &["rank 3", "rccl"]),
        ("ncclReduce=hang", &["the timeout"]),
    ];
    setup.run(6, |member| {
        let device = member.stand_in.as_ref().map(|it| &it.0).filter(|_| member.rank == 3);
        for (fault, phrases) in faults {
            let timeout = if fault.ends_with("hang") { TIMEOUT / 4 } else { TIMEOUT };
            in_doomed_job(&member, timeout, |doomed| {
                device.iter().for_each(|it| it.inject(fault));
                let outcome = attempt(doomed, Case { count: 100_000, ..USUAL });
                device.iter().for_each(|it| it.inject(""));
                // Others may have all that they need before the library owns up.
                assert!(outcome.is_err() || (fault == "async=3" && member.rank != 3), "{fault}");
                let outcome = outcome.and_then(|()| attempt(doomed, USUAL));
                let kind = outcome.as_ref().expect_err(fault).kind();
                expect_failure(doomed, outcome, kind, phrases);
            });
        }
    });
}

pub(crate) fn members_must_agree_on_where_their_buffers_are(setup: Setup) {
    assert!(matches!(setup.runner(3), Some(Runner::Vendor(_))));
    setup.run(6, |member| {
        let mut on_host = pattern(member.rank, 1000);
        member.comm.all_reduce(&mut on_host, Op::Sum).unwrap();
        member.expect("on the host", &on_host, &pattern_sum(0..6, 1000));
        in_doomed_job(&member, TIMEOUT, |doomed| {
            let outcome = match doomed.rank {
                3 => doomed.comm.all_reduce(&mut [1_u32; 8], Op::Sum),
                _ => doomed.outcome(doomed.comm.all_reduce(&mut *doomed.zeros::<u32>(8), Op::Sum)),
            };
            let kind = if doomed.rank == 0 { ErrorKind::Mismatch } else { ErrorKind::PeerLost };
            expect_failure(
                doomed,
                outcome,
                kind,
                &["on device buffers, but rank 3 on host buffers"],
            );
        });
    });
}
