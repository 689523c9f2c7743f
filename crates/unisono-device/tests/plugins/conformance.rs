//! What every host plugin must do.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};
use unisono_device::Island;
use unisono_types::{Collective, DataType, ErrorKind, Operator};

use crate::assert_fails;
use crate::job::{Job, Subject};
use crate::meeting::Meeting;
use crate::oracle::{Case, Trial, perform};

/// More bytes than a plugin stages, or a socket holds.
const LONG: usize = 1_300_021;

macro_rules! for_each_subject {
    ($($module:ident: $subject:ident),*) => {$(
        mod $module {
            for_each_subject!(@tests $subject
                does_what_it_offers islands_overlap_and_run_at_once
                abort_ends_the_wait_for_a_stalled_member a_killed_member_is_survived);
        }
    )*};
    (@tests $subject:ident $($test:ident)*) => {$(
        #[test]
        fn $test() {
            super::$test(super::Subject::$subject);
        }
    )*};
}

for_each_subject!(sample: Sample, gloo: Gloo, open_mpi: OpenMpi, mpich: Mpich);

fn offered(island: &dyn Island) -> Vec<Case> {
    let mut cases = Vec::new();
    for &collective in Collective::ALL.iter().filter(|&&it| it != Collective::SendRecv) {
        for &data_type in DataType::ALL {
            let operators = Operator::ALL.iter().copied();
            let operators = operators.filter(|&it| island.offers(collective, data_type, it));
            cases.extend(operators.map(|operator| Case {
                collective,
                data_type,
                operator,
                ..Case::SUM
            }));
        }
    }
    cases
}

/// All that is offered, short, and each collective also long, in place and not, and with each root.
fn check_collectives(island: &dyn Island, &Meeting { member, members, .. }: &Meeting) {
    let mut cases = offered(island);
    let short = cases.iter().enumerate().map(|(turn, &case)| Case {
        root: turn % members,
        in_place: turn % 2 == 1,
        count: 131 + turn % 3,
        ..case
    });
    let mut trials: Vec<_> = short.map(|case| case.trial(member, members)).collect();
    perform(island, &mut trials).unwrap();

    cases.retain(|case| !case.collective.reduces() || case.data_type == DataType::F32);
    for case in cases.into_iter().filter(|case| case.operator == Operator::Sum) {
        for (root, in_place) in (0..members).flat_map(|root| [(root, false), (root, true)]) {
            let count = if root + 1 == members { LONG / case.data_type.size() } else { 1 };
            let trial = Case { root, in_place, count, ..case }.trial(member, members);
            perform(island, &mut [trial]).unwrap();
        }
    }
}

fn check_messages(island: &dyn Island, &Meeting { member, members, .. }: &Meeting) {
    // All send first, which would deadlock if the calls were taken in turn.
    let peers = || (0..members).filter(|&peer| peer != member);
    let pairs = peers().map(|peer| (member, peer)).chain(peers().map(|peer| (peer, member)));
    let messages = pairs.flat_map(|(from, to)| {
        [LONG, 1, 1, 4096].map(|count| Trial::message(member, from, to, count))
    });
    perform(island, &mut messages.collect::<Vec<_>>()).unwrap();

    // Member 0's receive comes first, but cannot start until its send has ended.
    if members > 1 {
        let (previous, next) = ((member + members - 1) % members, (member + 1) % members);
        let mut ring = [(previous, member), (member, next)]
            .map(|(from, to)| Trial::message(member, from, to, 2 * LONG));
        for calls in ring.chunks_mut(if member == 0 { 2 } else { 1 }) {
            perform(island, calls).unwrap();
        }
    }
}

fn does_what_it_offers(subject: Subject) {
    // Eight types with four operators and six with three more, in each collective that reduces.
    // MPI lacks the sums of two and the minimum and maximum of three.
    let (name, offers) = match subject {
        Subject::Sample | Subject::Faulty => ("sample", 1),
        Subject::Gloo => ("Gloo", 5 + 2 * 50),
        Subject::OpenMpi => ("Open MPI", 5 + 3 * 42),
        Subject::Mpich => ("MPICH", 5 + 3 * 42),
    };
    Job::new(subject, 3).run(|rank| {
        let description = rank.library.description();
        assert!(description.contains(name), "{description}");
        assert!(description.contains(rank.plugin.to_str().unwrap()), "{description}");
        assert_eq!(rank.library.platform(), None);
        for (name, ranks) in [("all", &[2, 0, 1][..]), ("one", &[1]), ("two", &[2, 0])] {
            let Some((island, meeting)) = rank.join(name, ranks) else { continue };
            assert_eq!(offered(&*island).len(), offers);
            check_messages(&*island, &meeting);
            check_collectives(&*island, &meeting);
            island.check().unwrap();
        }
    });
}

fn islands_overlap_and_run_at_once(subject: Subject) {
    Job::new(subject, 4).run(|rank| {
        let islands =
            [("a", &[0, 1, 2, 3][..]), ("b", &[0, 1, 2, 3]), ("c", &[3, 1]), ("d", &[1, 2])];
        thread::scope(|scope| {
            for (turn, (name, ranks)) in islands.into_iter().enumerate() {
                scope.spawn(move || {
                    let Some((island, meeting)) = rank.join(name, ranks) else { return };
                    for count in 1..10 {
                        let case = Case { count: count * 10 + turn, ..Case::SUM };
                        let trial = case.trial(meeting.member, meeting.members);
                        perform(&*island, &mut [trial]).unwrap();
                    }
                });
            }
        });
    });
}

/// Performs calls that cannot end, and aborts the island from another thread.
pub(crate) fn perform_in_vain(island: &dyn Island, trials: &mut [Trial]) -> ErrorKind {
    let (ended, end) = channel::<()>();
    let error = thread::scope(|scope| {
        scope.spawn(move || {
            // The outcome is the same whether the call has started to wait by then or not.
            if end.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                let _ = island.check();
                island.abort();
            }
        });
        let _ended = ended;
        perform(island, trials).unwrap_err()
    });
    island.abort();
    assert_fails(perform(island, trials), error.kind(), &["UNISONO_PLUGIN_PATH"]);
    assert_fails(island.check(), error.kind(), &[]).kind()
}

/// Member 1 comes to its call after member 0 has given up, and must not reach that one's memory.
fn abort_ends_the_wait_for_a_stalled_member(subject: Subject) {
    let calls: [fn(usize) -> Trial; 3] = [
        |member| Case::SUM.trial(member, 2),
        |member| Trial::message(member, 1, 0, 1000),
        |member| Trial::message(member, 0, 1, 4 * LONG),
    ];
    Job::new(subject, 2).run(|rank| {
        let (healthy, _) = rank.join("healthy", &[0, 1]).unwrap();
        for (turn, call) in calls.into_iter().enumerate() {
            let (island, mut meeting) = rank.join(&format!("stalled-{turn}"), &[0, 1]).unwrap();
            let mut trials = [call(rank.number)];
            if rank.number == 0 {
                assert_eq!(perform_in_vain(&*island, &mut trials), ErrorKind::Aborted);
                trials[0].memory.fill(0);
                meeting.all_gather(&[]);
            } else {
                meeting.all_gather(&[]);
                // It may fail or succeed, but not with the zeros.
                thread::scope(|scope| {
                    scope.spawn(|| perform(&*island, &mut trials).is_ok());
                    thread::sleep(Duration::from_millis(100));
                    island.abort();
                });
            }
            // This also lets MPI go on with what it could not cancel.
            perform(&*healthy, &mut [Case::SUM.trial(rank.number, 2)]).unwrap();
            assert!(rank.number == 1 || trials[0].memory.iter().all(|&byte| byte == 0));
        }
    });
}

fn a_killed_member_is_survived(subject: Subject) {
    Job { loses_a_rank: true, ..Job::new(subject, 3) }.run(|rank| {
        let (island, mut meeting) = rank.join("all", &[0, 1, 2]).unwrap();
        let sum = |count| [Case { count, ..Case::SUM }.trial(rank.number, 3)];
        perform(&*island, &mut sum(100)).unwrap();
        meeting.all_gather(&[]);
        if rank.number == 2 {
            kill_process(getpid(), Signal::KILL).unwrap();
        }
        let kind = perform_in_vain(&*island, &mut sum(LONG / 4));
        assert!(matches!(kind, ErrorKind::PeerLost | ErrorKind::Aborted), "{kind:?}");
        drop(island);

        let (rest, meeting) = rank.join("rest", &[1, 0]).unwrap();
        check_messages(&*rest, &meeting);
    });
}
