use std::thread;

use super::refusal::Refusal;
use super::relay::{RELAY_MARGIN, stalled};
use super::*;
use crate::mutation::{flip, fuzz, mutate};

const TIMEOUT: Duration = Duration::from_secs(10);

fn on_each_rank<R: Send>(ranks: usize, work: impl Fn(Rank) -> R + Sync) -> Vec<R> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..ranks).map(|rank| scope.spawn(move || work(rank))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn meet(
    invitation: &Invitation,
    rank: Rank,
    ranks: usize,
    timeout: Duration,
) -> Result<Rendezvous> {
    let source = Source { read: &mut || Ok(Some(invitation.clone())), place: "" };
    Ok(Rendezvous::meet(source, (rank, ranks), &Network::default(), timeout, None)?.0)
}

#[test]
fn one_ranks_failure_reaches_all_with_its_cause() {
    for failing in 0..4 {
        let invitation = Invitation::local().unwrap();
        let errors = on_each_rank(4, |rank| {
            let own = if rank == failing {
                Err(Error::system("allocate", "no memory"))
            } else {
                Ok(rank)
            };
            meet(&invitation, rank, 4, TIMEOUT).unwrap().exchange(own).unwrap_err()
        });
        for error in errors {
            assert_eq!((error.kind(), error.rank()), (ErrorKind::System, Some(failing)), "{error}");
            assert!(error.to_string().contains("no memory"), "{error}");
        }
    }
}

#[test]
fn everyone_learns_who_is_missing() {
    let invitation = Invitation::local().unwrap();
    for error in
        on_each_rank(2, |rank| meet(&invitation, rank, 3, Duration::from_secs(1)).err().unwrap())
    {
        assert_eq!((error.kind(), error.rank()), (ErrorKind::Timeout, Some(2)), "{error}");
    }
}

/// Each rank's error from `work`, except that of rank 1, which holds its connection open meanwhile.
fn errors_beside_rank_1(
    (ranks, timeout): (usize, Duration),
    work: impl Fn(&Rendezvous) -> Option<Error> + Sync,
) -> Vec<Error> {
    let invitation = Invitation::local().unwrap();
    let outcomes = on_each_rank(ranks, |rank| {
        let meeting = meet(&invitation, rank, ranks, timeout).unwrap();
        (work(&meeting), meeting)
    });
    outcomes.into_iter().filter_map(|(error, _)| error).collect()
}

#[test]
fn a_stalled_rank_is_blamed_by_all_even_if_rank_0_comes_late() {
    let timeout = 4 * RELAY_MARGIN;
    let errors = errors_beside_rank_1((3, timeout), |meeting| {
        if meeting.rank == 0 {
            thread::sleep(2 * RELAY_MARGIN);
        }
        (meeting.rank != 1).then(|| meeting.exchange(Ok(())).unwrap_err())
    });
    let blamed: Vec<_> = errors.iter().map(|error| (error.kind(), error.rank())).collect();
    assert_eq!(blamed, [(ErrorKind::Timeout, Some(1)); 2], "{errors:?}");
}

#[test]
fn a_rank_that_stops_reading_is_blamed_by_all() {
    // Together, more than a socket holds.
    let (ranks, value) = (48, "x".repeat(15 << 10));
    let errors = errors_beside_rank_1((ranks, 4 * RELAY_MARGIN), |meeting| {
        if meeting.rank == 1 {
            let (wire, own) = (meeting.links[0].1.clone(), Ok::<_, Refusal>(value.clone()));
            meeting.monitor.run(async move { wire.say(&own).await }).unwrap();
            return None;
        }
        assert_eq!(meeting.exchange(Ok(value.clone())).unwrap().len(), ranks);
        if meeting.rank == 0 {
            thread::sleep(2 * RELAY_MARGIN);
        }
        meeting.exchange(Ok(())).err()
    });
    let blamed: Vec<_> = errors.iter().map(|error| (error.kind(), error.rank())).collect();
    assert_eq!(blamed, [(ErrorKind::Timeout, Some(1)); 47], "{errors:?}");
}

#[test]
fn a_rank_0_that_never_comes_is_blamed_and_a_slow_rank_is_not() {
    let invitation = Invitation::local().unwrap();
    let outcomes = on_each_rank(3, |rank| {
        let meeting = meet(&invitation, rank, 3, 3 * RELAY_MARGIN).unwrap();
        if rank == 2 {
            thread::sleep(RELAY_MARGIN / 2);
        }
        assert_eq!(meeting.exchange(Ok(rank)).unwrap(), [0, 1, 2]);
        ((rank != 0).then(|| meeting.exchange(Ok(())).unwrap_err().rank()), meeting)
    });
    assert!(outcomes[1..].iter().all(|(blamed, _)| *blamed == Some(Some(0))));
}

#[test]
fn only_ranks_with_one_host_id_share_a_file() {
    let invitation = Invitation::local().unwrap();
    let conveners = on_each_rank(5, |rank| {
        let meeting = meet(&invitation, rank, 5, TIMEOUT).unwrap();
        let find = |_| meeting.find_household(&invitation, ["a", "b"][rank % 2]).unwrap();
        let household = (0..100).find_map(find).unwrap();
        meeting.exchange(Ok(household.convener)).unwrap()
    });
    let hosts = unisono_types::Hosts::new(&conveners[0]);
    assert_eq!([hosts.members(0), hosts.members(1)], [&[0, 2, 4][..], &[1, 3]]);
}

#[test]
fn damaged_claims_and_contributions_end_in_an_error_or_a_whole_list() {
    let mut outcomes = [0; 2];
    fuzz(|dice| {
        let invitation = Invitation::local().unwrap();
        let frames = [
            mutate(&admission::Claim { rank: 1, ranks: 2 }, dice),
            mutate(&Ok::<_, Refusal>(()), dice),
            match dice.u8(..4) {
                0 => mutate(&Err::<u32, _>(Refusal::from(&stalled(1, TIMEOUT))), dice),
                _ => mutate(&Ok::<_, Refusal>(7), dice),
            },
        ];
        let door = door_of(&invitation);
        let other_rank = Monitor::get().unwrap().spawn(async move {
            let wire = loop {
                match crate::net::dial_locally(&door, TIMEOUT).await {
                    Ok(wire) => break wire,
                    Err(_) => tokio::task::yield_now().await,
                }
            };
            for frame in &frames {
                let _ = wire.send(frame).await;
            }
            std::future::pending().await
        });
        let meeting = meet(&invitation, 0, 2, Duration::from_millis(20));
        let list = meeting.and_then(|meeting| meeting.exchange(Ok(5u32)));
        other_rank.abort();
        outcomes[usize::from(list.is_ok())] += 1;
        assert!(list.is_err() || list.is_ok_and(|list| list.len() == 2 && list[0] == 5));
    });
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}

#[test]
fn a_damaged_id_is_refused_or_reads_back_the_same() {
    let network = Network { interfaces: "lo".parse().unwrap(), ..Network::default() };
    let ids = [Invitation::new(&network), Invitation::at("node:1", None), Invitation::local()];
    let ids = ids.map(|id| id.unwrap().to_bytes());
    fuzz(|dice| {
        let mut bytes = ids[dice.usize(..ids.len())];
        (0..dice.u8(1..9)).for_each(|_| flip(&mut bytes, dice));
        if let Ok(id) = Invitation::from_bytes(&bytes) {
            assert!(Invitation::from_bytes(&id.to_bytes()).unwrap().is_same(&id));
        }
    });
}

#[test]
fn a_rank_of_another_wire_version_is_named() {
    let claim = admission::Claim { rank: 1, ranks: 2 };
    let error = admission::judge(&claim, WIRE_VERSION + 1, 2, &mut [1].into()).unwrap_err();
    assert_eq!((error.kind(), error.rank()), (ErrorKind::Mismatch, Some(1)));
    assert!(error.to_string().contains("version 2 of the wire protocol"), "{error}");
}

#[test]
fn a_convener_that_is_stopped_or_dead_is_left_to_the_next_exchange() {
    let invitation = Invitation::local().unwrap();
    let meeting = meet(&invitation, 0, 1, Duration::from_millis(200)).unwrap();
    let (secret, visitors) = (invitation.secret.derive("host "), std::sync::Mutex::new(Vec::new()));
    let keep_waiting = move |wire| crate::lock(&visitors).push(wire);
    let stopped = crate::net::Door::open(&meeting.monitor, secret.clone(), keep_waiting).unwrap();
    assert!(meeting.find_household(&invitation, "").unwrap().is_none());
    drop(stopped);
    let _dying = crate::net::Door::open(&meeting.monitor, secret, drop).unwrap();
    assert!(meeting.find_household(&invitation, "").unwrap().is_none());
}
