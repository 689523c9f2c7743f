//! Setting a search up, and running it.

use std::cell::RefCell;
use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use unisono_formats::ScheduleFile;
use unisono_synth::{Request, assess, synthesize};
use unisono_types::{Collective, DataType, Error, Result};

use super::codec::Assumptions;
use super::{Greedy, Native, OutsideSolver, Progress, Report, Sketches, Solver, Topology};
use crate::schedule::Schedule;

/// A search for a schedule. It counts its work, and not seconds, so it gives the same result each
/// time unless it is cancelled.
#[derive(Clone)]
#[must_use]
pub struct Synthesis {
    topology: Topology,
    request: Request,
    name: Option<String>,
    codec: Assumptions,
    sketch_file: Option<PathBuf>,
    solver: Arc<dyn Solver>,
    time_limit: Option<Duration>,
}

/// The best that a search has found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Synthesized {
    /// It is verified, and right for every size and type.
    pub schedule: Schedule,
    /// Its predicted time, the bound, and the best built-in algorithm.
    pub report: Report,
    /// From which another search can start, also for another collective or size.
    pub sketches: Sketches,
}

impl Synthesis {
    /// For a call whose larger buffer has so many `bytes`. The collective is an all-gather,
    /// reduce-scatter, all-reduce, all-to-all, broadcast or reduce.
    ///
    /// A topology from a SyCCL configuration brings its root, its sketches and their most steps.
    pub fn new(topology: &Topology, collective: Collective, bytes: u64) -> Self {
        let (mut request, mut sketch_file) = (Request::new(collective, bytes), None);
        if let Some(syccl) = &topology.as_file().syccl {
            request.root = if collective.has_root() { syccl.root } else { 0 };
            request.sketch_steps = syccl.limit_num_steps.unwrap_or(request.sketch_steps);
            let is_read = syccl.use_sketch_input || syccl.customize_sketch;
            sketch_file = syccl.sketch_path.clone().filter(|_| is_read);
        }
        Self {
            topology: topology.clone(),
            request,
            name: None,
            codec: Assumptions::default(),
            sketch_file,
            solver: Arc::new(Native::default()),
            time_limit: None,
        }
    }

    /// What the log calls the schedule. The default is such as `synthesized-all-gather-1073741824`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Of a broadcast or reduce; 0 by default.
    pub fn root(mut self, root: usize) -> Self {
        self.request.root = root;
        self
    }

    /// The type to predict for; `f32` by default. Partial sums of narrower floats travel as `f32`.
    pub fn data_type(mut self, data_type: DataType) -> Self {
        self.request.data_type = data_type;
        self
    }

    /// Rounds partial sums to the element type for each message, as NCCL does. For floats of fewer
    /// than 32 bits, that is faster and less exact.
    pub fn round_partial_sums(mut self, rounds: bool) -> Self {
        self.request.rounds_partial_sums = rounds;
        self
    }

    /// Lets it compress the links on which this codec pays. The schedule says only where; in a job,
    /// the policy says with what and from which size.
    pub fn codec(mut self, name: impl Into<String>) -> Self {
        self.codec.name = Some(name.into());
        self
    }

    /// The same for any codec that makes values so many times smaller.
    pub fn codec_ratio(mut self, ratio: f64) -> Self {
        self.codec.ratio = Some(ratio);
        self
    }

    /// How fast a rank encodes, and decodes: by default 700, or 5 if the topology has CPU ranks.
    pub fn codec_gb_per_s(mut self, gb_per_s: f64) -> Self {
        self.codec.gb_per_s = Some(gb_per_s);
        self
    }

    /// Cuts each rank's part, or the root's buffer, into exactly so many chunks.
    pub fn pieces(mut self, pieces: usize) -> Self {
        self.request.pieces = Some(pieces);
        self
    }

    /// Spreads the chunks in so many steps, and in as few rounds as it can.
    pub fn steps(mut self, steps: usize) -> Self {
        self.request.steps = Some(steps);
        self
    }

    /// Follows only these.
    pub fn sketches(mut self, sketches: Sketches) -> Self {
        self.request.sketches = Some(sketches);
        Self { sketch_file: None, ..self }
    }

    /// Follows only those in this file.
    pub fn sketch_file(self, path: impl Into<PathBuf>) -> Self {
        Self { sketch_file: Some(path.into()), ..self }
    }

    /// What solves its linear programs; [`Native`] by default.
    ///
    /// The built-in solvers may gain options, so they are made as in `Greedy::default()`.
    pub fn solver(self, solver: impl Solver + 'static) -> Self {
        Self { solver: Arc::new(solver), ..self }
    }

    /// The same by name: `native`, `greedy`, or what [`OutsideSolver::new`] takes. With the feature
    /// `highs`, that name stands for the library and not for the program.
    pub fn solver_named(self, name: &str) -> Result<Self> {
        Ok(match &*name.trim().to_ascii_lowercase() {
            "native" => self.solver(Native::default()),
            "greedy" => self.solver(Greedy::default()),
            #[cfg(feature = "highs")]
            "highs" => self.solver(super::Highs::default()),
            _ => self.solver(OutsideSolver::new(name).map_err(|cause| {
                Error::invalid_argument(format!("{cause}; there are also native and greedy"))
            })?),
        })
    }

    /// Ends the search after this, with the best so far. Verifying that takes a little longer.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Searches, on this thread.
    pub fn run(&self) -> Result<Synthesized> {
        self.run_with(|_| ControlFlow::Continue(()))
    }

    /// As [`run`](Self::run). The `observer` is called often, and can end the search with the best so far.
    pub fn run_with(
        &self,
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Synthesized> {
        let (started, observer) = (Instant::now(), RefCell::new(observer));
        let observe = |progress| match self.time_limit {
            Some(limit) if started.elapsed() >= limit => ControlFlow::Break(()),
            _ => observer.borrow_mut()(progress),
        };
        let (topology, mut request) = (&self.topology.as_file().topology, self.request()?);
        if let Some(path) = &self.sketch_file {
            request.sketches = Some(read_sketches(path)?);
        }
        let usual_name = || match request.collective.has_root() {
            true => format!(
                "synthesized-{}-{}-root-{}",
                request.collective, request.bytes, request.root
            ),
            false => format!("synthesized-{}-{}", request.collective, request.bytes),
        };
        let name = self.name.clone().unwrap_or_else(usual_name);
        ScheduleFile::check_name(&name)?;
        let found = synthesize(topology, &request, &*self.solver, &observe)?;
        let schedule =
            Schedule::of(ScheduleFile::with_verdict(name, found.schedule, found.verdict)?);
        Ok(Synthesized { schedule, report: found.report, sketches: found.sketches })
    }

    /// The report on a schedule that is already there, for the same call and codec, with no search.
    pub fn assess(&self, schedule: &Schedule) -> Result<Report> {
        assess(&self.topology.as_file().topology, &self.request()?, &schedule.file.schedule)
    }

    fn request(&self) -> Result<Request> {
        let mut request = self.request.clone();
        request.codec = self.codec.cost(&self.topology.as_file().topology, request.data_type)?;
        Ok(request)
    }
}

fn read_sketches(path: &Path) -> Result<Sketches> {
    let text = unisono_machine::read_text(path)?;
    Sketches::from_json(&text).map_err(|cause| cause.about(path.display()))
}

impl fmt::Debug for Synthesis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Synthesis")
            .field("ranks", &self.topology.ranks())
            .field("collective", &self.request.collective)
            .field("bytes", &self.request.bytes)
            .finish_non_exhaustive()
    }
}
