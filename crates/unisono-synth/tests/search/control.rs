//! Repeating, cancelling and refusing a search, and its solvers.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use unisono_schedule::Topology;
use unisono_synth::solver::{Effort, Greedy, Native, Outcome, Problem, Solver};
use unisono_synth::{Codec, Progress, Request, synthesize};
use unisono_types::Collective::*;
use unisono_types::Result;

use crate::{GIB, attempt, changed, known, rails, search};

#[test]
fn the_same_input_gives_the_same_output() {
    for (topology, collective) in [(rails(3, 4, |it| it), AllReduce), (known("dgx1"), AllToAll)] {
        let [first, second] =
            [(); 2].map(|()| search(&topology, &Request::new(collective, 1 << 20)));
        assert!(first.schedule == second.schedule && first.report == second.report);
    }
}

#[test]
fn a_cancelled_search_keeps_its_best() {
    let topology = known("mi250-x2");
    for pieces in [None, Some(2)] {
        let stop_after = |reports: usize| {
            let (left, best_us) = (Cell::new(reports), Cell::new(None));
            let observer = |progress: Progress| {
                best_us.set(progress.best_us);
                match left.replace(left.get().saturating_sub(1)) {
                    0 => ControlFlow::Break(()),
                    _ => ControlFlow::Continue(()),
                }
            };
            let request = changed(Request::new(AllGather, GIB), |it| it.pieces = pieces);
            let report =
                synthesize(&topology, &request, &Native::default(), &observer).unwrap().report;
            assert!(report.is_cancelled && best_us.get() == Some(report.time_us));
            assert_eq!(report.built_in.is_some(), reports > 0);
            report.time_us
        };
        assert!(stop_after(14) < stop_after(0));
    }
}

struct Custom<F>(F);

impl<F: Fn(&Problem, &Effort<'_>) -> Result<Outcome> + Send + Sync> Solver for Custom<F> {
    fn solve(&self, problem: &Problem, effort: &Effort<'_>) -> Result<Outcome> {
        self.0(problem, effort)
    }
}

#[test]
fn any_solver_will_do_unless_it_lies() {
    let (topology, request) = (rails(3, 4, |it| it), Request::new(AllGather, GIB));
    let with = |solver: &dyn Solver| {
        synthesize(&topology, &request, solver, &|_| ControlFlow::Continue(()))
    };
    let greedy = with(&Greedy::default()).unwrap().report;
    assert!(greedy.algbw_gb_per_s > 0.95 * greedy.bound_gb_per_s);

    let calls = AtomicUsize::new(0);
    let idle = |_: &Problem, _: &Effort<'_>| {
        calls.fetch_add(1, Ordering::Relaxed);
        Ok(Outcome::Unknown)
    };
    assert_eq!(with(&Custom(idle)).unwrap().report, greedy);
    assert!(calls.into_inner() > 0);
    let liar = |it: &Problem, _: &Effort<'_>| Ok(Outcome::Optimal(vec![0.0; it.variables().len()]));
    assert!(
        with(&Custom(liar)).unwrap_err().to_string().contains("breaks the problem's constraints")
    );
}

#[test]
fn impossible_requests_are_named() {
    let gather = || Request::new(AllGather, GIB);
    let codec = |ratio| Some(Codec { ratio, wide_ratio: ratio, gb_per_s: 1.0 });
    for (request, expected) in [
        (Request::new(Gather, GIB), "gather cannot be synthesized; choose from all-gather"),
        (Request::new(AllGather, 31), "from 32 bytes to 16 TiB, not 31"),
        (Request::new(AllGather, u64::MAX), "16 TiB"),
        (changed(gather(), |it| it.root = 1), "all-gather has no root"),
        (changed(Request::new(Reduce, GIB), |it| it.root = 8), "root 8 is not one of the 8"),
        (changed(gather(), |it| it.pieces = Some(0)), "at most 2048, not 0"),
        (changed(gather(), |it| it.pieces = Some(2049)), "at most 2048, not 2049"),
        (changed(gather(), |it| it.steps = Some(1)), "2 hops apart, so it takes 2 steps or more"),
        (changed(Request::new(AllToAll, GIB), |it| it.steps = Some(2)), "no number of steps"),
        (changed(gather(), |it| it.codec = codec(f64::NAN)), "a ratio above 1"),
        (changed(Request::new(Broadcast, GIB), |it| it.codec = codec(2.0)), "never compressed"),
    ] {
        let message = attempt(&known("dgx1"), &request).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let alone = attempt(&Topology::new(1, []).unwrap(), &gather()).unwrap_err().to_string();
    assert!(alone.contains("2 to 1024 ranks, but the topology has 1"), "{alone}");
}
