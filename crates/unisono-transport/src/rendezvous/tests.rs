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
        let household = meeting.find_household(&invitation, ["a", "b"][rank % 2]).unwrap();
        meeting.exchange(Ok(household.convener)).unwrap()
    });
    let hosts = unisono_types::Hosts::new(&conveners[0]);
    assert_eq!([hosts.members(0), hosts.members(1)], [&[0, 2, 4][..], &[1, 3]]);
}
