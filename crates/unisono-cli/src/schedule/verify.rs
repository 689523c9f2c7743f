//! `unisono verify`: proves a schedule file right, or says why it is not.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use unisono_formats::ScheduleFile;
use unisono_schedule::{Outline, Schedule};

use crate::output;

#[derive(Args)]
pub(crate) struct Flags {
    /// Schedules in Unisono's JSON or MSCCL's XML, MSCCL++ plans or SyCCL results
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for path in &flags.files {
        match super::load(path) {
            Ok(file) => {
                let facts = facts(&file);
                super::print_notes(path, &unisono_runtime::schedule_limits(&file));
                let lines = facts.iter().map(|(topic, fact)| format!("\n  {topic:<11}{fact}"));
                let (path, lines) = (path.display(), lines.collect::<String>());
                output::print(format_args!("{path}: `{}` is right{lines}", file.name))?;
            }
            Err(error) => {
                output::complain(format_args!("{error:#}"));
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

/// What a right schedule does, by topic.
pub(super) fn facts(file: &ScheduleFile) -> Vec<(&'static str, String)> {
    let Schedule { outline, hosts, shares, .. } = &file.schedule;
    let Outline { collective, ranks, root, pieces, .. } = *outline;
    let mut call = format!("{collective} on {}", counted(ranks, "rank"));
    if hosts.count() > 1 {
        call += &format!(" of {} hosts", hosts.count());
    }
    if collective.has_root() {
        call += &format!(", with root {root}");
    }
    let sizes = match (*file.bytes.start(), *file.bytes.end()) {
        (0, u64::MAX) => "any".into(),
        (least, u64::MAX) => format!("from {least} bytes"),
        (least, most) => format!("{least} to {most} bytes"),
    };
    let steps = || shares.iter().flat_map(|share| &share.steps);
    let messages = steps().map(|step| step.receivers().count()).sum();
    let work = [(steps().count(), "step"), (messages, "message"), (pieces, "chunk")];
    let [steps, messages, chunks] = work.map(|(count, noun)| counted(count, noun));
    let mut facts = vec![
        ("call", format!("{call}, {}", file.placements)),
        ("sizes", sizes),
        ("work", format!("{steps} and {messages}, with {chunks} in a segment")),
    ];
    facts.extend(file.protocol.map(|protocol| ("protocol", protocol.to_string())));
    if collective.reduces() {
        let verdict = &file.verdict;
        let order = if verdict.ordered { "ordered" } else { "not ordered" };
        let roundings = counted(verdict.roundings, "rounding");
        facts.push(("reduction", format!("{order}, with at most {roundings}")));
    }
    facts
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
