//! Linear programs, with or without integers, and what solves them.

#[doc(hidden)]
pub mod examples;
#[cfg(feature = "highs")]
mod highs;
mod lp_file;
mod native;
mod problem;
mod solution_file;

use unisono_types::Result;

#[cfg(feature = "highs")]
pub use self::highs::Highs;
pub use self::native::Native;
pub use self::problem::{Constraint, Problem, Variable};

/// Solves the linear programs of a search. The search checks every answer before it uses it.
pub trait Solver: Send + Sync {
    /// Minimises the cost of `problem`. An error ends the search, so one that runs out of effort
    /// should return [`Outcome::Feasible`] or [`Outcome::Unknown`].
    fn solve(&self, problem: &Problem, effort: &Effort<'_>) -> Result<Outcome>;

    /// It is given no problem with more variables. The search keeps its greedy start for those.
    fn most_variables(&self) -> usize {
        600
    }
}

/// What a solver has found. The values are those of the variables, in their order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// No other solution costs less.
    Optimal(Vec<f64>),
    /// A solution, though there may be a better one.
    Feasible(Vec<f64>),
    /// It is proved that there is none.
    Infeasible,
    /// It has found neither a solution nor a proof.
    Unknown,
}

/// How hard a solver should try.
#[derive(Clone, Copy)]
pub struct Effort<'a> {
    nodes: usize,
    is_cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Effort<'a> {
    /// At most so many `nodes`, until `is_cancelled`.
    pub fn new(nodes: usize, is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Self { nodes, is_cancelled }
    }

    /// The most nodes of a branch and bound. A limit in seconds would give different results each time.
    pub fn nodes(&self) -> usize {
        self.nodes
    }

    /// Whether the search has been told to stop.
    pub fn is_cancelled(&self) -> bool {
        (self.is_cancelled)()
    }
}

impl std::fmt::Debug for Effort<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Effort").field("nodes", &self.nodes).finish_non_exhaustive()
    }
}

/// Takes the [start](Problem::start) that the search has built greedily, and improves nothing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Greedy;

impl Solver for Greedy {
    fn solve(&self, problem: &Problem, _: &Effort<'_>) -> Result<Outcome> {
        Ok(problem.start().map_or(Outcome::Unknown, |start| Outcome::Feasible(start.to_vec())))
    }
}
