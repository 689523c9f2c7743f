//! The default solver.

use microlp::{ComparisonOp, OptimizationDirection, ResumeOptions, SolveOptions, SolveOutcome};
use unisono_types::Result;

use super::{Effort, Outcome, Problem, Solver};

/// How many nodes are solved between two looks at the cancellation.
const SLICE: usize = 8;

/// A simplex method with branch and bound, in Rust. The same problem and effort give the same answer.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Native;

impl Solver for Native {
    fn solve(&self, problem: &Problem, effort: &Effort<'_>) -> Result<Outcome> {
        let found = match effort.is_cancelled() {
            true => Outcome::Unknown,
            false => branch_and_bound(problem, effort),
        };
        Ok(problem.settle(found))
    }
}

fn branch_and_bound(problem: &Problem, effort: &Effort<'_>) -> Outcome {
    let (model, variables) = model_of(problem);
    let mut left = effort.nodes();
    let mut next_slice = || {
        let slice = left.min(SLICE);
        left -= slice;
        slice as u64
    };
    let mut options = SolveOptions::default();
    options.node_limit = Some(next_slice());
    options.warm_start =
        problem.start().map(|start| variables.iter().copied().zip(start.to_vec()).collect());

    let mut best = Outcome::Unknown;
    let mut attempt = model.solve_with(options);
    loop {
        let state: SolveOutcome = match attempt {
            Ok(state) => state,
            Err(microlp::Error::Infeasible) if best == Outcome::Unknown => {
                return Outcome::Infeasible;
            }
            // It has stalled or lost its precision, which need not end the search.
            Err(_) => return best,
        };
        if let Some(solution) = state.solution() {
            let values = variables.iter().map(|&variable| solution.var_value(variable)).collect();
            if state.is_optimal() {
                return Outcome::Optimal(values);
            }
            best = Outcome::Feasible(values);
        }
        let slice = next_slice();
        if slice == 0 || effort.is_cancelled() {
            return best;
        }
        let mut options = ResumeOptions::default();
        options.node_limit = Some(slice);
        attempt = state.resume_with(options);
    }
}

fn model_of(problem: &Problem) -> (microlp::Problem, Vec<microlp::Variable>) {
    let mut model = microlp::Problem::new(OptimizationDirection::Minimize);
    let variables: Vec<_> = (problem.variables().iter())
        .map(|variable| match variable.is_integer {
            true => model.add_integer_var(variable.cost, (0.0, variable.most)),
            false => model.add_var(variable.cost, (0.0, variable.most)),
        })
        .collect();
    for constraint in problem.constraints() {
        let terms = constraint.terms.iter().map(|&(index, factor)| (variables[index], factor));
        let relation = if constraint.is_equation { ComparisonOp::Eq } else { ComparisonOp::Le };
        model.add_constraint(terms, relation, constraint.limit);
    }
    (model, variables)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::solver::examples;

    #[test]
    fn it_finds_the_known_answers() {
        examples::check(&Native);
    }

    #[test]
    fn it_agrees_with_trying_everything() {
        examples::check_random(&Native, 300);
    }

    #[test]
    fn little_effort_gives_the_same_answer_each_time_and_none_worse_than_the_start() {
        let problem = examples::market_split();
        examples::check_limit(&Native);
        for nodes in [0, 1, 9] {
            let solve = || Native.solve(&problem, &Effort::new(nodes, &|| false)).unwrap();
            let Outcome::Feasible(values) = solve() else { panic!("{:?}", solve()) };
            assert!(problem.cost_of(&values) <= problem.cost_of(problem.start().unwrap()));
            assert_eq!(solve(), Outcome::Feasible(values));
        }
    }

    #[test]
    fn cancelling_ends_an_unlimited_search() {
        let polls = Cell::new(0);
        let is_cancelled = || polls.replace(polls.get() + 1) >= 3;
        let effort = Effort::new(usize::MAX, &is_cancelled);
        let outcome = Native.solve(&examples::market_split(), &effort).unwrap();
        assert!(matches!(outcome, Outcome::Feasible(_)), "{outcome:?}");
        assert_eq!(polls.get(), 4);
    }
}
