//! The results as text or JSON.

use std::fmt::{self, Display};

use serde::Serialize;

use super::flags::{Allocator, name};
use super::measure::Measurement;
use super::plan::{BATCHES, Case, Plan};

#[derive(Serialize)]
pub(super) struct Row {
    collective: String,
    ranks: usize,
    bytes: usize,
    count: usize,
    #[serde(rename = "type")]
    data_type: &'static str,
    op: Option<String>,
    root: Option<usize>,
    in_place: bool,
    time_us: f64,
    algbw_gb_per_s: f64,
    busbw_gb_per_s: f64,
    algorithm: String,
    wrong: u64,
    ratio: Option<f64>,
    error: Option<f64>,
    warmup: usize,
    iterations: usize,
}

impl Row {
    pub(super) fn new(plan: &Plan, case: Case, found: &Measurement) -> Self {
        let operation = plan.flags.collective;
        let bytes = case.len * case.data_type.size();
        let algbw_gb_per_s =
            if found.time_us > 0.0 { bytes as f64 / found.time_us / 1e3 } else { 0.0 };
        Self {
            collective: name(operation),
            ranks: plan.ranks,
            bytes,
            count: case.len / operation.segments(plan.ranks),
            data_type: case.data_type.name(),
            op: case.reduction.map(name),
            root: operation.has_root().then_some(plan.flags.root),
            in_place: plan.flags.in_place,
            time_us: found.time_us,
            algbw_gb_per_s,
            busbw_gb_per_s: algbw_gb_per_s * operation.bus_factor(plan.ranks),
            algorithm: found.algorithm.clone().unwrap_or_else(|| "none".into()),
            wrong: found.wrong,
            ratio: found.ratio,
            error: found.ratio.map(|_| found.error),
            warmup: case.warmup,
            iterations: case.iterations,
        }
    }
}

impl Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { bytes, count, data_type, algorithm, wrong, .. } = self;
        let op = self.op.as_deref().unwrap_or("-");
        let [time, algbw, busbw] = [self.time_us, self.algbw_gb_per_s, self.busbw_gb_per_s]
            .map(|figure| format!("{figure:.2}"));
        let cells: [&dyn Display; 9] =
            [bytes, count, data_type, &op, &time, &algbw, &busbw, algorithm, wrong];
        f.write_str(&line(' ', cells))?;
        match self.ratio.zip(self.error) {
            Some((ratio, error)) => write!(f, "  ratio {ratio:.2}, error {error:.2e}"),
            None => Ok(()),
        }
    }
}

/// What is being measured, and the titles of the columns. `cpus` are those that this process has.
pub(super) fn heading(plan: &Plan, device: &str, hosts: usize, cpus: usize) -> String {
    let Plan { flags, ranks, processes, threads, ranks_per_thread, .. } = plan;
    let mut method = vec![format!("median of {BATCHES} batches")];
    let mut mention = |applies: bool, text: String| method.extend(applies.then_some(text));
    mention(flags.collective.has_root(), format!("root {}", flags.root));
    mention(flags.in_place, "in place".into());
    mention(flags.buffers == Allocator::Shared, "shared buffers".into());
    mention(flags.rewrite, "inputs rewritten".into());
    mention(flags.graph_launches > 0, format!("{} graph launches each", flags.graph_launches));
    // Launchers often bind a process to one core.
    mention(cpus < *threads, format!("more threads than CPUs ({cpus})"));

    let titles = ["size", "count", "type", "op", "time", "algbw", "busbw", "algorithm", "wrong"];
    let units = ["(B)", "(elements)", "", "", "(us)", "(GB/s)", "(GB/s)", "", ""];
    format!(
        "# {} on {device}: ranks {ranks} = processes {processes} x threads {threads} x \
         ranks per thread {ranks_per_thread}; hosts {hosts}\n# {}\n#\n{}\n{}",
        name(flags.collective),
        method.join(", "),
        line('#', titles),
        line('#', units).trim_end(),
    )
}

fn line(margin: char, cells: [impl Display; 9]) -> String {
    let [size, count, data_type, op, time, algbw, busbw, algorithm, wrong] = cells;
    format!(
        "{margin}{size:>11} {count:>11} {data_type:>6} {op:>6} {time:>11} {algbw:>8} {busbw:>8}  \
         {algorithm:<30} {wrong:>5}"
    )
}
