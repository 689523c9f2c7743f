//! Hosts that were set up differently agree on common ground, or the error names the setting.

use std::thread::sleep;

use unisono::ErrorKind::Mismatch;

use crate::lab::{Job, Lab, Process, SECOND, Settings};
use crate::rank::Order;

/// Three ranks on two hosts, of which only the last has `settings`.
fn with_odd_rank(lab: &Lab, settings: Settings) -> Job {
    let ranks = [(0, &[][..]), (1, &[]), (1, settings)];
    ranks.into_iter().map(|(host, settings)| Process::spawn(&lab.hosts[host], settings)).collect()
}

#[test]
fn a_setting_that_must_be_the_same_is_named_on_every_host() {
    let Some(lab) = Lab::new(2) else { return };
    for (name, value) in [("ALGORITHM", "ring"), ("PROTOCOL", "bulk"), ("REDUCTION", "ordered")] {
        let job = with_odd_rank(&lab, &[(name, value)]);
        let errors = job.all().join(&job.all().new_id());
        errors.expect_error(Mismatch).blaming(&[2]).saying(&[name, value]).taking_under(2 * SECOND);
    }
}

#[test]
fn other_differences_do_no_harm() {
    let Some(lab) = Lab::new(2) else { return };
    for (name, value) in [
        ("SIMD", "portable"),
        ("SINGLE_COPY", "off"),
        ("TCP_STREAMS", "3"),
        ("LIVENESS_TIMEOUT", "1s"),
    ] {
        let job = with_odd_rank(&lab, &[(name, value)]);
        job.all().connect();
        if name == "LIVENESS_TIMEOUT" {
            // The patient ranks must give signs of life often enough for the impatient one.
            sleep(2 * SECOND);
        }
        job.all().expect_working();
    }
}

#[test]
fn hosts_that_count_the_ranks_differently_are_told_so() {
    let Some(lab) = Lab::new(2) else { return };
    let job = lab.spawn(&[0, 1], &[]);
    let meeting = job.all().new_id();
    for (rank, ranks) in [(0, 2), (1, 3)] {
        job[rank].order(&Order::Join { meeting: meeting.clone(), rank, ranks });
    }
    let counts = ["a job of 3 ranks", "one of 2 ranks"];
    job.all().outcomes().expect_error(Mismatch).saying(&counts).taking_under(2 * SECOND);
}

#[test]
fn host_ids_part_the_ranks_of_one_machine() {
    let Some(lab) = Lab::new(1) else { return };
    let host = &lab.hosts[0];
    let job: Job =
        ["a", "b", "a"].iter().map(|id| Process::spawn(host, &[("HOST_ID", id)])).collect();
    let joined = job.all().join(&job.all().new_id());
    assert!(joined.expect_ok().iter().all(|outcome| outcome.place.unwrap().hosts == 2));
    let before = host.bytes_sent("lo");
    job.all().expect_working();
    assert!(host.bytes_sent("lo") - before > 2 << 20, "the data did not go through TCP");
}
