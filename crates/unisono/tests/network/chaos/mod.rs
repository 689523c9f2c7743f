//! Random faults at random moments, in jobs of random shape.
//!
//! `UNISONO_TEST_FAULTS` says how many, and `UNISONO_TEST_SEED` picks them. A job's own seed, which
//! a failure prints, repeats that job as the first of a run; the timing is never quite the same.

mod fault;
mod trial;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, panic, thread};

use crate::lab::{Lab, say};
use fault::{Kind, Moment};
use trial::Trial;

/// Jobs spend most of their time waiting out the liveness timeout.
const JOBS_AT_ONCE: usize = 6;
const HOSTS: usize = 3;

#[derive(Default)]
struct Tally {
    /// By the kind, the moment and whether the job had several hosts.
    faults: BTreeMap<(Kind, Moment, bool), u64>,
    failed_seeds: Vec<u64>,
}

#[test]
fn no_fault_causes_a_hang_a_wrong_result_or_a_leak() {
    let Some(labs) = (0..JOBS_AT_ONCE).map(|_| Lab::new(HOSTS)).collect::<Option<Vec<_>>>() else {
        return;
    };
    let wanted = number("UNISONO_TEST_FAULTS").unwrap_or(60);
    let seed = number("UNISONO_TEST_SEED").unwrap_or(1);
    say(&format!("chaos: {wanted} faults with UNISONO_TEST_SEED={seed}"));

    let (next_seed, tally) = (AtomicU64::new(seed), Mutex::new(Tally::default()));
    let is_over = || {
        let tally = tally.lock().unwrap();
        tally.faults.values().sum::<u64>() >= wanted || !tally.failed_seeds.is_empty()
    };
    let run_jobs = |lab: &Lab| {
        while !is_over() {
            let seed = next_seed.fetch_add(1, Relaxed);
            let outcome = panic::catch_unwind(|| {
                let faults = Trial::run(lab, seed);
                lab.expect_empty();
                faults
            });
            let mut tally = tally.lock().unwrap();
            match outcome {
                Ok(faults) => {
                    faults.into_iter().for_each(|it| *tally.faults.entry(it).or_default() += 1)
                }
                Err(_) => tally.failed_seeds.push(seed),
            }
        }
    };
    thread::scope(|threads| labs.iter().for_each(|lab| _ = threads.spawn(|| run_jobs(lab))));

    let tally = tally.into_inner().unwrap();
    say(&tally.summary());
    assert!(tally.failed_seeds.is_empty(), "the jobs of seeds {:?} failed", tally.failed_seeds);
}

impl Tally {
    fn summary(&self) -> String {
        let mut text = format!("chaos: {} faults survived\n", self.faults.values().sum::<u64>());
        text += "  fault     during    one host  several hosts";
        let mut rows: Vec<_> =
            self.faults.keys().map(|&(kind, moment, _)| (kind, moment)).collect();
        rows.dedup();
        for (kind, moment) in rows {
            let [one, several] =
                [false, true].map(|it| *self.faults.get(&(kind, moment, it)).unwrap_or(&0));
            let (kind, moment) = (format!("{kind:?}"), format!("{moment:?}"));
            text += &format!("\n  {kind:<10}{moment:<10}{one:>8}{several:>15}").to_lowercase();
        }
        text
    }
}

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} is `{text}`, which is not a number")))
}
