//! The example that survives a failure does so.

#[path = "../../examples/04_survive_a_failure.rs"]
pub(crate) mod program;

use crate::lab::{Job, LAYOUTS, Lab, Process};
use crate::rank::Order;

#[test]
fn training_goes_on_after_a_rank_has_died() {
    let Some(lab) = Lab::new(4) else { return };
    let address = format!("{}:5000", lab.hosts[0].address());
    for layout in LAYOUTS {
        let spawn = |(rank, &host): (usize, &usize)| {
            let settings = [("ADDRESS", &*address), ("RANK", &rank.to_string()), ("RANKS", "4")];
            Process::spawn(&lab.hosts[host], &settings)
        };
        let job: Job = layout.iter().enumerate().map(spawn).collect();
        job.all().order(Order::RunExample);
        job.except(&[2]).outcomes().expect_ok();
        assert!(!job[2].wait().success());

        let log = job[0].stderr();
        assert!(log.contains("rank 2"), "{log}");
        let last = log.lines().rfind(|line| line.starts_with("step")).unwrap();
        let loss = last.strip_prefix("step 1000, 3 ranks: loss ").expect(last);
        assert!(loss.parse::<f32>().unwrap() < 0.1, "{log}");
    }
}
