//! One thread's walk through every type, operator and size.

use anyhow::Result;
use unisono::Op;
use unisono::schedule::Schedule;
use unisono::tuning::{Explanation, Query};

use super::flags::name;
use super::measure::Meter;
use super::operation::Operation;
use super::pattern::Pattern;
use super::plan::{Case, Plan};
use super::table::Row;
use super::team::{Member, Team};
use super::workload;
use crate::output;

/// An end on which all threads agree.
pub(super) enum Verdict {
    Passed,
    Failed(String),
}

pub(super) fn sweep(plan: &Plan, team: &Team, heading: &str) -> Result<Verdict> {
    let flags = &plan.flags;
    let reports = team.first().rank() == 0;
    if reports && !flags.json {
        output::print(heading)?;
    }
    let (mut wrong, mut seeds, mut has_compressed, mut last) = (0, 0.., false, None);
    let mut said = Vec::new();
    'types: for &data_type in &flags.datatype.0 {
        let cases = plan.cases(data_type);
        let Some(largest) = cases.iter().map(|case| case.len).max() else { continue };
        let mut workload = workload::allocate(team, flags, data_type, plan.outline(largest))?;
        for (case, seed) in cases.into_iter().zip(&mut seeds) {
            let mut pattern = Pattern::new(data_type, case.reduction, plan.ranks, seed);
            let explanations = explanations(plan, team, case, &pattern)?;
            let (may_be_compressed, explanation) =
                (explanations.iter().any(has_codec), &explanations[0]);
            pattern.is_normal = team.combine([may_be_compressed.into()], Op::Max)? != [0];
            workload.prepare(plan.outline(case.len), &pattern);
            let mut meter = Meter { plan, team, workload: &mut *workload, case, algorithm: None };
            let trial = meter.try_once()?;
            let algorithm = trial.algorithm.as_deref();
            let refusal = refusal(plan, explanation, algorithm);
            if team.combine([refusal.is_some().into()], Op::Max)? != [0] {
                let elsewhere = || "a rank did not use the algorithm that was asked for".into();
                return Ok(Verdict::Failed(refusal.unwrap_or_else(elsewhere)));
            }
            if reports {
                say_what_becomes_of_schedules(plan, case, explanation, &mut said);
            }
            print_in_rank_order(plan, team, &trial.previews)?;

            let measurement = meter.measure(&trial)?;
            wrong += measurement.wrong;
            has_compressed |= measurement.ratio.is_some();
            last = Some(explanation.clone());
            let row = Row::new(plan, case, &measurement);
            let line = if flags.json { serde_json::to_string(&row)? } else { row.to_string() };
            let reader_left = reports && !output::print(line)?;
            if team.combine([reader_left.into()], Op::Max)? != [0] {
                break 'types;
            }
        }
    }
    if let Some(explanation) = last.filter(|_| reports && !has_compressed) {
        say_why_uncompressed(plan, &explanation);
    }
    Ok(match wrong {
        0 => Verdict::Passed,
        _ => Verdict::Failed(format!("wrong elements in the results: {wrong}")),
    })
}

/// For each of the team's ranks.
fn explanations(
    plan: &Plan,
    team: &Team,
    case: Case,
    pattern: &Pattern,
) -> Result<Vec<Explanation>> {
    let (operation, data_type) = (plan.flags.collective, case.data_type);
    let mut query = match operation {
        Operation::AllToAllV => Query::variable(operation.pattern(), data_type),
        _ => Query::new(operation.pattern(), data_type, case.len * data_type.size()),
    };
    if operation.has_root() {
        query = query.root(plan.flags.root);
    }
    if case.reduction.is_some() {
        // A scalar makes no difference to the choice, so any type will do.
        query = query.op(pattern.op::<u8>(0));
    }
    team.members().iter().map(|it: &Member| Ok(it.communicator.explain(query)?)).collect()
}

fn has_codec(explanation: &Explanation) -> bool {
    explanation.alternatives().iter().any(|it| it.is_compressed())
}

/// Someone who has given a policy would otherwise take the figures for a codec's.
fn say_why_uncompressed(plan: &Plan, explanation: &Explanation) {
    let is_asked = plan.flags.config.as_ref().is_some_and(|it| !it.eq_ignore_ascii_case("none"));
    let why = if has_codec(explanation) && !explanation.chosen().is_compressed() {
        "The tuning has found no gain here; UNISONO_TUNING=off compresses all the same.".into()
    } else if is_asked {
        explanation.to_string()
    } else {
        return;
    };
    output::remark(format_args!("Nothing was compressed. {}", why.trim_end()));
}

/// Says what has changed since it was last `said`.
fn say_what_becomes_of_schedules(
    plan: &Plan,
    case: Case,
    explanation: &Explanation,
    said: &mut Vec<String>,
) {
    if plan.schedule.is_some() {
        return;
    }
    let (sentences, bytes) = (explanation.on_schedules(), case.len * case.data_type.size());
    for sentence in sentences.iter().filter(|it| !said.contains(it)) {
        output::remark(format_args!("At {bytes} bytes: {sentence}"));
    }
    *said = sentences.to_vec();
}

/// The library falls back on its own choice, which must not be timed under another's name.
fn refusal(plan: &Plan, explanation: &Explanation, used: Option<&str>) -> Option<String> {
    let Some(name) = plan.schedule.as_ref().map(Schedule::name) else {
        return other_algorithm(plan, used);
    };
    let used = used.filter(|it| !it.starts_with(&format!("{name}/")))?;
    Some(format!("{used} ran instead. {}", explanation.on_schedules().join(" ")))
}

fn other_algorithm(plan: &Plan, used: Option<&str>) -> Option<String> {
    let wanted = plan.flags.algorithm.as_ref()?.trim().to_lowercase().replace('_', "-");
    let used = used?.split('/').next()?;
    // A compressed call is named by its shots, and uses the named algorithm or none.
    (wanted != "auto" && wanted != used && !used.ends_with("shot")).then(|| {
        let (collective, ranks) = (name(plan.flags.collective), plan.ranks);
        format!("--algorithm {wanted} does not do {collective} on {ranks} ranks; {used} does")
    })
}

fn print_in_rank_order(plan: &Plan, team: &Team, lines: &[String]) -> Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    for first in (0..plan.ranks).step_by(plan.ranks_per_thread) {
        if first == team.first().rank() {
            if plan.flags.json {
                output::remark(lines.join("\n"));
            } else {
                output::print(lines.join("\n"))?;
            }
        }
        team.meet()?;
    }
    Ok(())
}
