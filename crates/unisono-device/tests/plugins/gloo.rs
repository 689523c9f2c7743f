//! What is particular to the Gloo plugin.

use unisono_device::{IslandCall, RawStream};
use unisono_types::{ErrorKind, Operator};

use crate::assert_fails;
use crate::conformance::perform_in_vain;
use crate::job::{Job, Subject};
use crate::meeting::among_threads;
use crate::oracle::{Case, Trial};

#[test]
fn a_wrong_interface_is_named_with_its_setting() {
    let variables = &[("GLOO_SOCKET_IFNAME", "nowhere0")];
    Job { variables, ..Job::new(Subject::Gloo, 2) }.run(|rank| {
        let parts = ["cannot listen at nowhere0", "GLOO_SOCKET_IFNAME"];
        assert_fails(rank.try_join("all", &[0, 1]), ErrorKind::System, &parts);
    });
}

#[test]
fn threads_can_be_members_and_nan_wins() {
    let variables = &[("GLOO_SOCKET_IFNAME", "lo,nowhere0")];
    Job { variables, ..Job::new(Subject::Gloo, 1) }.run(|rank| {
        among_threads(3, |mut meeting| {
            let island = meeting.join(&*rank.library).unwrap();
            for operator in [Operator::Min, Operator::Max] {
                let mut values = [1f32; 4];
                values[meeting.member] = f32::NAN;
                let (input, call) = (values.as_mut_ptr() as usize, Case::SUM.trial(0, 1).call);
                let call = IslandCall { operator, count: 4, input, output: input, ..call };
                // SAFETY: the buffer has that many elements.
                unsafe { island.perform(&[call], RawStream(0)) }.unwrap();
                assert_eq!(values.map(f32::is_nan), [true, true, true, false]);
            }
        });
    });
}

#[test]
fn lengths_that_differ_end_no_process() {
    Job::new(Subject::Gloo, 2).run(|rank| {
        let count = [1000, 100][rank.number];
        let sum = Case { count, ..Case::SUM }.trial(rank.number, 2);
        for (name, trial) in [("sum", sum), ("message", Trial::message(rank.number, 0, 1, count))] {
            let (island, _) = rank.join(name, &[0, 1]).unwrap();
            let kind = perform_in_vain(&*island, &mut [trial]);
            assert!(matches!(kind, ErrorKind::PeerLost | ErrorKind::Aborted), "{kind:?}");
        }
    });
}
