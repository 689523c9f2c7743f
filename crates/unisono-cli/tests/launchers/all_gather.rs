//! `Communicator::from_all_gather`, among threads.

use std::thread;

use unisono::{Communicator, CommunicatorBuilder, ErrorKind, Op, Result};

fn builder() -> CommunicatorBuilder {
    Communicator::builder().set("interface", "lo").set("timeout", "60s")
}

/// What each of three ranks gets, when they all-gather through an earlier communicator.
fn join(builder_of: impl Fn(usize) -> CommunicatorBuilder) -> Vec<Result<usize>> {
    let start = |earlier: Communicator| {
        let (rank, builder) = (earlier.rank(), builder_of(earlier.rank()));
        thread::spawn(move || {
            let comm = builder.from_all_gather(rank, 3, |own, all| earlier.all_gather(own, all))?;
            let mut sum = [1_u64 << comm.rank()];
            comm.all_reduce(&mut sum, Op::Sum).map(|()| sum[0] as usize)
        })
    };
    let threads: Vec<_> = Communicator::local(3).unwrap().into_iter().map(start).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).collect()
}

#[test]
fn ranks_of_several_hosts_join() {
    let sums = join(|rank| builder().set("host_id", rank % 2));
    assert_eq!(sums.into_iter().collect::<Result<Vec<_>>>().unwrap(), [7; 3]);
}

#[test]
fn one_rank_s_trouble_reaches_all() {
    for (culprit, name, value) in [(0, "interface", "absent0"), (2, "algorithm", "spiral")] {
        let outcomes =
            join(|it| if it == culprit { builder().set(name, value) } else { builder() });
        let errors: Vec<_> = outcomes.into_iter().map(Result::unwrap_err).collect();
        for (rank, error) in errors.iter().enumerate() {
            assert!(error.to_string().contains(value), "{error}");
            assert_eq!(error.kind(), errors[culprit].kind());
            assert!(rank == culprit || error.rank() == Some(culprit), "{error}");
        }
    }
}

#[test]
fn an_all_gather_that_does_not_work_is_explained() {
    type AllGather = fn(&[u8], &mut [u8]) -> Result<(), &'static str>;
    let misplacing: AllGather = |own, all| {
        all[..own.len()].copy_from_slice(own);
        Ok(())
    };
    let cases: [(usize, AllGather, _, _); 4] = [
        (1, |_, _| Err("it snapped"), ErrorKind::System, "all-gather: it snapped"),
        (1, |_, _| Ok(()), ErrorKind::Mismatch, "put nothing where rank 0 of 2 belongs"),
        (1, misplacing, ErrorKind::Mismatch, "the bytes of rank 1 of 2 where rank 0"),
        (2, |_, _| unreachable!(), ErrorKind::InvalidArgument, "rank is 2"),
    ];
    for (rank, all_gather, kind, words) in cases {
        let error = builder().from_all_gather(rank, 2, all_gather).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    }
}
