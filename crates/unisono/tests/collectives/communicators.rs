//! Joining and splitting.

use unisono::{CommunicatorBuilder, ErrorKind, Op, UniqueId};

use crate::harness::{Setup, expect_error};
use crate::oracle::{Case, Dice, Kind, pattern, pattern_sum};

pub(crate) fn splits_work_side_by_side(setup: Setup) {
    setup.run(6, |member| {
        // Keys reverse the even ranks and tie among the odd ones. Rank 5 stays out.
        let rank = member.rank;
        let (color, key) = if rank % 2 == 0 { (7, -(rank as i64)) } else { (u32::MAX, 0) };
        let part = member.comm.split((rank != 5).then_some(color), key).unwrap();
        assert_eq!(part.is_none(), rank == 5);
        member.meet();

        let mut part = part.map(|comm| member.in_communicator(comm));
        if let Some(part) = &mut part {
            let mut members = vec![0; part.ranks];
            part.comm.all_gather(&[rank], &mut members).unwrap();
            assert_eq!(members, [&[4, 2, 0][..], &[1, 3]][rank % 2]);
            part.hosts = members.iter().map(|&rank| member.hosts[rank]).collect();
            let dice = &mut Dice::new(600 + rank % 2);
            Case::check_all(
                part,
                Kind::all().map(|kind| Case::random(dice, kind, part.ranks, 1021)),
            );
        }
        let mut buffer = member.hold(&pattern(rank, 1021));
        member.complete(member.comm.all_reduce(&mut *buffer, Op::Sum));
        member.expect("the parent", &buffer.to_vec(), &pattern_sum(0..6, 1021));

        member.meet();
        drop(member);
        if let Some(part) = part {
            part.meet();
        }
    });
}

/// Joins as each of `(builder, rank, ranks)` at once. All must fail, and one must name `cause`.
fn expect_refusal(joiners: Vec<(CommunicatorBuilder, usize, usize)>, cause: &str) {
    let id = &UniqueId::local().unwrap();
    let errors: Vec<_> = std::thread::scope(|threads| {
        let join = |(builder, rank, ranks): (CommunicatorBuilder, _, _)| {
            threads.spawn(move || builder.join(id, rank, ranks).expect_err(cause))
        };
        let joining: Vec<_> = joiners.into_iter().map(join).collect();
        joining.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(errors.iter().any(|error| error.to_string().contains(cause)), "{cause}: {errors:?}");
    assert!(errors.iter().all(|error| error.kind() != ErrorKind::Timeout), "{cause}: {errors:?}");
}

pub(crate) fn ranks_that_differ_cannot_join(setup: Setup) {
    let usual = |rank, ranks| (setup.builder(rank), rank, ranks);
    for (name, value) in
        [("algorithm", "two-phase"), ("protocol", "bulk"), ("reduction", "ordered")]
    {
        expect_refusal(
            vec![usual(0, 2), (setup.builder(1).set(name, value), 1, 2)],
            &name.to_uppercase(),
        );
    }
    expect_refusal(vec![usual(0, 2), usual(1, 3)], "a job of 3 ranks");
    expect_refusal(vec![usual(0, 3), usual(1, 3), usual(1, 3)], "rank 1");
}

pub(crate) fn ordered_reduction_refuses_other_orders(setup: Setup) {
    let ordered = setup.builder(0).set("reduction", "ordered");
    // The conflict may show when the job is made, or at its first reduction.
    let outcome = ordered.set("algorithm", "ring").local(4).and_then(|ranks| {
        let mut buffers = [[1.0f32; 64]; 4];
        unisono::group(|g| {
            for (comm, buffer) in ranks.iter().zip(&mut buffers) {
                g.on(comm).all_reduce(buffer, Op::Sum);
            }
        })
    });
    expect_error(outcome, ErrorKind::InvalidArgument, &["ordered", "ring"]);

    setup.run(4, |member| {
        member.in_new_job(
            |builder| builder.set("reduction", "ordered"),
            |ordered| {
                let dice = &mut Dice::new(700);
                Case::check_all(
                    ordered,
                    Kind::REDUCING.map(|kind| Case::random(dice, kind, 4, 4099)),
                );
                assert_eq!(ordered.folds(), [[0, 1, 2, 3]]);
            },
        );
    });
}
