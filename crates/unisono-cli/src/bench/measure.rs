//! Checking and timing one row of the table.

use std::time::Duration;

use unisono::{Graph, Op, Result};

use super::check::Deviation;
use super::plan::{BATCHES, Case, Plan};
use super::team::Team;
use super::workload::{Side, Workload};

pub(super) struct Measurement {
    /// One call, in the median batch.
    pub(super) time_us: f64,
    /// Over all ranks.
    pub(super) wrong: u64,
    /// What ran the timed calls, which may be a better kernel than the trial had.
    pub(super) algorithm: Option<String>,
    /// How many times smaller the data was on the longest link, if the call was compressed.
    pub(super) ratio: Option<f64>,
    /// The norm of the worst thread's error, over that of its exact results.
    pub(super) error: f64,
}

/// What one call on fresh data showed.
pub(super) struct Trial {
    pub(super) algorithm: Option<String>,
    /// The start of this thread's buffers, if they were asked for.
    pub(super) previews: Vec<String>,
    ratio: Option<f64>,
    deviation: Deviation,
}

pub(super) struct Meter<'a> {
    pub(super) plan: &'a Plan,
    pub(super) team: &'a Team,
    pub(super) workload: &'a mut dyn Workload,
    pub(super) case: Case,
    /// That of the latest call.
    pub(super) algorithm: Option<String>,
}

impl Meter<'_> {
    /// Checks a single call. Repeated calls could hide a race behind their predecessors' data.
    pub(super) fn try_once(&mut self) -> Result<Trial> {
        self.workload.poison_outputs()?;
        self.workload.write_inputs()?;
        let mut previews = self.preview(Side::Input)?;
        self.team.meet()?;
        self.call(1)?;
        let (algorithm, ratio) = (self.algorithm.clone(), self.workload.note_compression()?);
        self.team.meet()?;
        previews.extend(self.preview(Side::Output)?);
        Ok(Trial { algorithm, previews, ratio, deviation: self.workload.deviation()? })
    }

    pub(super) fn measure(&mut self, trial: &Trial) -> Result<Measurement> {
        let (flags, team, iterations) = (&self.plan.flags, self.team, self.case.iterations);
        team.meet()?;
        self.workload.call(self.case.warmup)?;
        team.meet()?;
        let graphs = match flags.graph_launches {
            0 => Vec::new(),
            _ => team.capture(&mut || self.call(iterations))?,
        };

        // In place, each call consumes the last one's result, so only the trial can be checked.
        if !flags.in_place {
            self.workload.poison_outputs()?;
        }
        let mut nanoseconds = [0; BATCHES];
        for batch in &mut nanoseconds {
            *batch = self.time_batch(&graphs)?.as_nanos() as u64;
        }
        team.meet()?;
        let wrong = if flags.in_place { 0 } else { self.workload.deviation()?.wrong };
        let wrong = wrong.max(trial.deviation.wrong) as u64;

        let mut slowest = team.combine(nanoseconds, Op::Max)?;
        slowest.sort_unstable();
        let calls = iterations as f64 * flags.graph_launches.max(1) as f64;
        let [wrong_anywhere] = team.combine([wrong], Op::Sum)?;
        // Positive floats are ordered as their bits are.
        let [error] = team.combine([trial.deviation.relative_error().to_bits()], Op::Max)?;
        Ok(Measurement {
            ratio: trial.ratio,
            error: f64::from_bits(error),
            time_us: slowest[BATCHES / 2] as f64 / 1e3 / calls,
            // The sum went through the library under test, so it may not talk this count down.
            wrong: wrong_anywhere.max(wrong),
            algorithm: self.algorithm.take(),
        })
    }

    fn call(&mut self, times: usize) -> Result<()> {
        self.workload.call(times)?;
        self.algorithm = self.team.first().last_algorithm();
        Ok(())
    }

    fn time_batch(&mut self, graphs: &[Graph]) -> Result<Duration> {
        let Self { plan, team, workload, case, algorithm } = self;
        team.meet()?;
        if !graphs.is_empty() {
            let launch = || graphs.iter().try_for_each(Graph::launch);
            // An untimed launch lines the streams up, and hides the latency of the next.
            launch()?;
            return team.time(&mut || (0..plan.flags.graph_launches).try_for_each(|_| launch()));
        }
        if !plan.flags.rewrite {
            let time = team.time(&mut || workload.call(case.iterations));
            *algorithm = team.first().last_algorithm();
            return time;
        }
        let time_one = |_| {
            workload.write_inputs()?;
            team.meet()?;
            let time = team.time(&mut || workload.call(1))?;
            team.meet().map(|()| time)
        };
        (0..case.iterations).map(time_one).sum()
    }

    fn preview(&self, side: Side) -> Result<Vec<String>> {
        if self.plan.flags.print_buffers == 0 {
            Ok(Vec::new())
        } else {
            self.workload.preview(side)
        }
    }
}
