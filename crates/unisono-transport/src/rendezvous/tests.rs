use std::thread;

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
