//! Reads the JSON, and remembers the line of each step for the verifier's findings.

use serde::Deserialize;
use serde_json::value::RawValue;
use unisono_schedule::{
    Channel, Chunk, IslandStep, Operand, Origin, Promise, Protocol, Schedule, Share, Step,
};
use unisono_types::{Collective, Error, Hosts, Rank, Result, check_version};

use super::words::{Named, Phrase};
use super::{CUSTOM, FORMAT, VERSION};
use crate::text::{OnLine, Text, refuse};
use crate::{Placements, ScheduleFile, limits, reserved};

/// What every version starts with.
#[derive(Deserialize)]
struct Stamp<'a> {
    #[serde(borrow)]
    format: &'a RawValue,
    version: &'a RawValue,
}

/// A value that may turn out to be wrong stays raw, to keep its line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Top<'a> {
    #[serde(borrow, rename = "format")]
    _format: &'a RawValue,
    #[serde(rename = "version")]
    _version: &'a RawValue,
    name: &'a RawValue,
    collective: &'a RawValue,
    #[serde(default)]
    root: Rank,
    input_segments: Option<usize>,
    pieces: &'a RawValue,
    placements: Option<&'a RawValue>,
    #[serde(default)]
    min_bytes: u64,
    max_bytes: Option<&'a RawValue>,
    protocol: Option<Named<Protocol>>,
    ranks: &'a RawValue,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Placement {
    InPlace,
    OutOfPlace,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `rank` and `steps`")]
struct RankEntry<'a> {
    rank: Rank,
    #[serde(default)]
    host: usize,
    result: Option<Vec<Vec<Phrase<Origin>>>>,
    #[serde(borrow)]
    steps: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `from` and `to`")]
struct StepEntry {
    from: Vec<Phrase<Operand>>,
    to: Vec<Phrase<Operand>>,
    sized_like: Option<Phrase<Chunk>>,
    #[serde(default)]
    completes: bool,
    #[serde(default)]
    lane: usize,
    #[serde(default)]
    after: Vec<usize>,
    #[serde(default)]
    stage: usize,
    channel: Option<Named<Channel>>,
    island: Option<Phrase<IslandStep>>,
}

/// The entries of `ranks`, taken apart.
#[derive(Default)]
struct Ranks {
    hosts: Vec<usize>,
    results: Vec<Vec<Vec<Origin>>>,
    shares: Vec<Share>,
    lines: Vec<Vec<usize>>,
}

pub(crate) fn read(text: &Text) -> Result<ScheduleFile> {
    check_stamp(text)?;
    let top: Top = text.json(text.all())?;
    let name: String = text.json(top.name.get())?;
    reserved::check_own_name(&name).on_line(text.line_of(top.name.get()))?;
    let mut placements = Placements { in_place: true, out_of_place: true };
    if let Some(raw) = top.placements.map(RawValue::get) {
        let listed: Vec<Placement> = text.json(raw)?;
        placements.in_place = listed.contains(&Placement::InPlace);
        placements.out_of_place = listed.contains(&Placement::OutOfPlace);
        placements.check().on_line(text.line_of(raw))?;
    }
    let mut bytes = top.min_bytes..=u64::MAX;
    if let Some(raw) = top.max_bytes.map(RawValue::get) {
        bytes = top.min_bytes..=text.json(raw)?;
        limits::check_bytes(top.min_bytes, *bytes.end()).on_line(text.line_of(raw))?;
    }
    let (schedule, lines) = schedule(text, &top)?;
    let protocol = top.protocol.map(|it| it.0);
    let verdict =
        placements.prove(&schedule, |violation| with_lines(&violation.to_string(), &lines))?;
    Ok(ScheduleFile { name, schedule, verdict, bytes, placements, protocol, remarks: Vec::new() })
}

fn check_stamp(text: &Text) -> Result<()> {
    let Stamp { format, version } = text.json(text.all())?;
    if text.json::<String>(format.get())? != FORMAT {
        let cause = format!("`format` must be \"{FORMAT}\", not {format}");
        return Err(refuse(text.line_of(format.get()), cause));
    }
    check_version(text.json(version.get())?, VERSION).on_line(text.line_of(version.get()))
}

fn schedule(text: &Text, top: &Top) -> Result<(Schedule, Vec<Vec<usize>>)> {
    let line = text.line_of(top.collective.get());
    let name: String = text.json(top.collective.get())?;
    let is_custom = name == CUSTOM;
    if is_custom != top.input_segments.is_some() || (is_custom && top.root != 0) {
        return Err(refuse(
            line,
            "a custom collective, and only that, has `input_segments` and no `root`",
        ));
    }
    let Ranks { hosts, results, shares, lines } = ranks(text, top.ranks.get(), is_custom)?;
    let (hosts, pieces) = (Hosts::new(hosts), text.json(top.pieces.get())?);
    let pieces_line = text.line_of(top.pieces.get());
    limits::check_chunks(hosts.ranks(), pieces).on_line(pieces_line)?;
    let schedule = match top.input_segments {
        Some(inputs) => {
            Schedule::custom(Promise { inputs, outputs: results }, &hosts, pieces, shares)
        }
        None => {
            let collective: Collective = name.parse().on_line(line)?;
            Schedule::from_shares(collective, &hosts, top.root, pieces, shares)
        }
    };
    let schedule = schedule.map_err(|error| {
        let plain = error.to_string().replace("the schedule is wrong: ", "");
        match with_lines(&plain, &lines) {
            about_a_step if about_a_step != plain => Error::invalid_argument(about_a_step),
            _ => refuse(line, plain),
        }
    })?;
    limits::check_schedule(&schedule).on_line(pieces_line)?;
    Ok((schedule, lines))
}

fn ranks(text: &Text, raw: &str, is_custom: bool) -> Result<Ranks> {
    let entries: Vec<&RawValue> = text.json(raw)?;
    limits::check_ranks(entries.len()).on_line(text.line_of(raw))?;
    let mut ranks = Ranks::default();
    for (position, entry) in entries.into_iter().map(RawValue::get).enumerate() {
        let RankEntry { rank, host, result, steps } = text.json(entry)?;
        let line = text.line_of(entry);
        if rank != position {
            return Err(refuse(line, format_args!("expected rank {position} here, not {rank}")));
        }
        if result.is_some() != is_custom {
            return Err(refuse(
                line,
                "a rank has a `result` if the collective is custom, and only then",
            ));
        }
        ranks.hosts.push(host);
        ranks.results.extend(result.map(|segments| segments.into_iter().map(values).collect()));
        ranks.lines.push(steps.iter().map(|raw| text.line_of(raw.get())).collect());
        let steps = steps.iter().map(|raw| step(text, raw.get())).collect::<Result<_>>()?;
        ranks.shares.push(Share { steps });
    }
    Ok(ranks)
}

fn values<T>(phrases: Vec<Phrase<T>>) -> Vec<T> {
    phrases.into_iter().map(|phrase| phrase.0).collect()
}

fn step(text: &Text, raw: &str) -> Result<Step> {
    let StepEntry { from, to, sized_like, completes, lane, after, stage, channel, island } =
        text.json(raw)?;
    let (sources, targets) = (values(from), values(to));
    let first_chunk = sources.iter().chain(&targets).find_map(Operand::chunk);
    let extent = sized_like.map(|it| it.0).or(first_chunk);
    let extent = extent.ok_or("a step with no input or output chunk needs `sized_like`");
    let (channel, island) = (channel.map(|it| it.0), island.map(|it| it.0));
    let extent = extent.on_line(text.line_of(raw))?;
    Ok(Step { sources, targets, extent, completes, lane, after, stage, island, channel })
}

/// Adds its line to each "step 1 of rank 2" in the verifier's words, whichever fault they are about.
fn with_lines(message: &str, lines: &[Vec<usize>]) -> String {
    let with_line = |rest: &str| {
        let (index, after) = rest.split_once(" of rank ")?;
        let (rank, after) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        let line = lines.get(rank.parse::<usize>().ok()?)?.get(index.parse::<usize>().ok()?)?;
        Some(format!("{index} of rank {rank} (line {line}){after}"))
    };
    let parts = message.split("step ").map(|part| with_line(part).unwrap_or_else(|| part.into()));
    parts.collect::<Vec<_>>().join("step ")
}
