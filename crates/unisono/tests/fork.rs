//! A forked copy of a rank can neither use its communicator nor harm it. One test, so that no
//! other thread holds a lock at the fork.

use unisono::{Communicator, ErrorKind, Op, Result};

fn all_reduce(ranks: &[Communicator], values: &mut [[u32; 1]; 2]) -> Result<()> {
    unisono::group(|g| {
        ranks.iter().zip(values).for_each(|(comm, it)| g.on(comm).all_reduce(it, Op::Sum))
    })
}

#[test]
fn a_forked_child_is_refused_and_leaves_its_parent_unharmed() {
    let ranks = Communicator::local(2).unwrap();
    let mut shared = ranks[0].allocate::<u32>(100_000).unwrap();
    shared.fill(7);
    ranks[0].send(&[1], 1).unwrap();

    let pending = ranks[0].start([0], |g, buffer| g.recv(buffer, 1)).unwrap();

    // SAFETY: the child takes no lock that the test runner's thread or the library's may hold.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let attempts = [
            ranks[0].send(&[2], 1),
            ranks[1].recv(&mut [0], 0),
            ranks[0].check(),
            pending.wait().map(drop).map_err(Into::into),
            ranks[0].allocate::<u8>(1).map(drop),
        ];
        let is_refusal = |error: unisono::Error| {
            error.kind() == ErrorKind::Unsupported && error.to_string().contains("fork")
        };
        let all_refused = attempts.into_iter().all(|attempt| attempt.is_err_and(is_refusal));
        ranks[0].abort();
        drop((shared, ranks));
        // SAFETY: it ends the copy without running the test runner's exit.
        unsafe { libc::_exit(i32::from(!all_refused)) };
    }
    let mut status = -1;
    // SAFETY: the pointer is valid, and the process is ours.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));

    ranks[1].send(&[9], 0).unwrap();
    assert_eq!(pending.wait().map_err(unisono::Error::from).unwrap(), [9]);
    assert!(shared.iter().all(|&value| value == 7));
    let (mut received, mut values) = ([0], [[1], [2]]);
    ranks[1].recv(&mut received, 0).unwrap();
    all_reduce(&ranks, &mut values).unwrap();
    assert_eq!((received, values), ([1], [[3]; 2]));
}
