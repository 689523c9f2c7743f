use std::thread;

use super::*;

const TIMEOUT: Duration = Duration::from_secs(10);

fn on_each_rank<R: Send>(ranks: usize, work: impl Fn(Rank) -> R + Sync) -> Vec<R> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..ranks).map(|rank| scope.spawn(move || work(rank))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn one_ranks_failure_reaches_all_with_its_cause() {
    for failing in 0..4 {
        let id = UniqueId::new().unwrap();
        let errors = on_each_rank(4, |rank| {
            let meeting = Rendezvous::meet(&id, rank, 4, TIMEOUT).unwrap();
            let own = if rank == failing {
                Err(Error::system("allocate", "no memory"))
            } else {
                Ok(rank)
            };
            meeting.exchange(own).unwrap_err()
        });
        for error in errors {
            assert_eq!((error.kind(), error.rank()), (ErrorKind::System, Some(failing)), "{error}");
            assert!(error.to_string().contains("no memory"), "{error}");
        }
    }
}

#[test]
fn everyone_learns_who_is_missing() {
    let id = UniqueId::new().unwrap();
    let timeout = Duration::from_millis(500);
    for error in on_each_rank(2, |rank| Rendezvous::meet(&id, rank, 3, timeout).err().unwrap()) {
        assert_eq!((error.kind(), error.rank()), (ErrorKind::Timeout, Some(2)), "{error}");
    }
}

#[test]
fn strangers_neither_join_nor_delay_the_ranks() {
    let id = UniqueId::new().unwrap();
    let values = on_each_rank(2, |rank| {
        let deadline = Instant::now() + TIMEOUT;
        let connect = || loop {
            assert!(Instant::now() < deadline);
            match Socket::connect(&id.meeting_name()).unwrap() {
                Some(socket) => break socket,
                None => thread::yield_now(),
            }
        };
        let _strangers = (rank == 1).then(|| {
            let (silent, babbling, guessing) = (connect(), connect(), connect());
            drop(connect());
            babbling.send(&"abc", None, deadline).unwrap();
            guessing.send(&[0u8; 16], None, deadline).unwrap();
            guessing.receive::<serde_json::Value>(deadline).unwrap();
            let claim = serde_json::json!({ "proof": vec![0; 32], "rank": 1, "ranks": 2 });
            guessing.send(&claim, None, deadline).unwrap();
            assert!(is_hang_up(&guessing.receive::<serde_json::Value>(deadline).unwrap_err()));
            (silent, babbling)
        });
        Rendezvous::meet(&id, rank, 2, TIMEOUT).unwrap().exchange(Ok(rank * 10)).unwrap()
    });
    assert_eq!(values, [[0, 10], [0, 10]]);
}
