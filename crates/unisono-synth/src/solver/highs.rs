//! HiGHS, linked into this program.

use highs::{HighsModelStatus, HighsSolutionStatus, RowProblem, Sense};
use unisono_types::{Error, Result};

use super::{Effort, Native, Outcome, Problem, Solver};

/// The HiGHS library, on one thread. It notices a cancellation only between problems.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Highs;

impl Solver for Highs {
    fn solve(&self, problem: &Problem, effort: &Effort<'_>) -> Result<Outcome> {
        // HiGHS calls a problem without variables empty, whatever its constraints say.
        if problem.variables().is_empty() || effort.is_cancelled() {
            return Native.solve(problem, effort);
        }
        let mut model = (rows_of(problem).try_optimise(Sense::Minimise))
            .map_err(|status| failure("load a problem into HiGHS", status))?;
        let nodes = i32::try_from(effort.nodes().max(1)).unwrap_or(i32::MAX);
        (model.try_set_option("threads", 1))
            .and_then(|()| model.try_set_option("mip_max_nodes", nodes))
            .and_then(|()| model.try_set_option("mip_rel_gap", 0.0))
            .map_err(|status| failure("set the options of HiGHS", status))?;
        if let Some(start) = problem.start() {
            (model.try_set_solution(Some(start), None, None, None))
                .map_err(|status| failure("give HiGHS a solution to start from", status))?;
        }
        let solved = model.try_solve().map_err(|status| failure("run HiGHS", status))?;
        let values = || solved.get_solution().columns().to_vec();
        Ok(problem.settle(match solved.status() {
            HighsModelStatus::Optimal => Outcome::Optimal(values()),
            // No problem is unbounded.
            HighsModelStatus::Infeasible | HighsModelStatus::UnboundedOrInfeasible => {
                Outcome::Infeasible
            }
            _ if solved.primal_solution_status() == HighsSolutionStatus::Feasible => {
                Outcome::Feasible(values())
            }
            _ => Outcome::Unknown,
        }))
    }
}

fn rows_of(problem: &Problem) -> RowProblem {
    let mut rows = RowProblem::default();
    let columns: Vec<_> = (problem.variables().iter())
        .map(|it| rows.add_column_with_integrality(it.cost, 0.0..=it.most, it.is_integer))
        .collect();
    for constraint in problem.constraints() {
        let least = if constraint.is_equation { constraint.limit } else { f64::NEG_INFINITY };
        let terms = constraint.terms.iter().map(|&(index, factor)| (columns[index], factor));
        rows.add_row(least..=constraint.limit, terms);
    }
    rows
}

fn failure(action: &str, status: impl std::fmt::Debug) -> Error {
    Error::system(action, format_args!("it returned {status:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solver::examples;

    #[test]
    fn it_finds_the_known_answers() {
        examples::check(&Highs);
        examples::check_random(&Highs, 100);
    }

    #[test]
    fn it_stops_at_its_limit_with_the_same_answer_each_time() {
        examples::check_limit(&Highs);
    }
}
