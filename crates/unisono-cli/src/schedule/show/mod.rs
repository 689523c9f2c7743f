//! `unisono show`: one HTML page with a schedule's topology, timeline and paths.
//!
//! The page draws itself from JSON. Its script puts words on it only as text nodes.

mod lineage;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use unisono::DataType;
use unisono_formats::ScheduleFile;
use unisono_machine::TopologyFile;
use unisono_schedule::{Link, Node, Schedule, Timeline, Topology, simulate};
use unisono_types::Hosts;

use crate::values::{parse_data_type, parse_size};
use lineage::Lineage;

/// A browser draws no more in useful time.
const MOST_MESSAGES: usize = 50_000;

#[derive(Args)]
pub(crate) struct Flags {
    /// A schedule in Unisono's JSON or MSCCL's XML, an MSCCL++ plan or a SyCCL result
    file: PathBuf,
    /// Where to write the page [default: FILE's name with .html, in this folder]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The links to simulate it on, in TOML or NCCL's XML [default: a switch for each host]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    /// The size of a rank's larger buffer [default: the nearest to 16M that the file serves]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    size: Option<usize>,
    /// The element type
    #[arg(short = 'd', long, value_name = "TYPE", default_value = "f32", value_parser = parse_data_type)]
    datatype: DataType,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let file = super::load(&flags.file)?;
    let steps = file.schedule.shares.iter().flat_map(|share| &share.steps);
    let messages: usize = steps.map(|step| step.receivers().count()).sum();
    ensure!(
        messages <= MOST_MESSAGES,
        "a page shows at most {MOST_MESSAGES} messages, not {messages}"
    );
    let (topology, topology_name) = match &flags.topology {
        Some(path) => (TopologyFile::load(path)?.topology, path.file_stem().unwrap_or_default()),
        None => (assumed_topology(&file.schedule.hosts)?, "assumed".as_ref()),
    };
    let usual = (16 << 20).clamp(*file.bytes.start(), *file.bytes.end());
    let bytes = flags.size.map_or(usual, |size| size as u64);
    let timeline = simulate(&file.schedule, &topology, bytes, flags.datatype)?;

    let mut facts = super::verify::facts(&file);
    let outcome = format!("{bytes} bytes of {} take {:.1} µs", flags.datatype, timeline.total_us);
    facts.push(("simulated", outcome));
    let picture = crate::topo::picture(&topology, &topology_name.to_string_lossy());
    let page = page(&picture, &data(&file, &facts, &topology, &timeline));

    let mut beside = flags.file.file_stem().unwrap_or_default().to_owned();
    beside.push(".html");
    let path = flags.output.as_deref().unwrap_or(Path::new(&beside));
    let is_source = path.canonicalize().is_ok_and(|it| Some(it) == flags.file.canonicalize().ok());
    ensure!(!is_source, "the page would replace {}; name another with --output", path.display());
    super::store(path, &page)?;
    Ok(ExitCode::SUCCESS)
}

/// Each host's ranks on a switch, and those switches on another.
fn assumed_topology(hosts: &Hosts) -> Result<Topology> {
    let switch = |host| Node::Switch(format!("host {host}"));
    let within =
        (0..hosts.ranks()).map(|rank| Link::new(rank, switch(hosts.host_of(rank)), 100.0, 1.0));
    let between = (0..hosts.count()).map(|host| Link::new("network", switch(host), 25.0, 5.0));
    let links = between.filter(|_| hosts.count() > 1).chain(within);
    Ok(Topology::new(hosts.ranks(), links.map(|link| Link { assumed: true, ..link }))?)
}

fn data(
    file: &ScheduleFile,
    facts: &[(&str, String)],
    topology: &Topology,
    timeline: &Timeline,
) -> Value {
    let Schedule { outline, .. } = &file.schedule;
    let lineage = Lineage::of(&file.schedule, &timeline.transfers);
    let name = |node: &Node| match node {
        Node::Rank(_) => node.to_string(),
        Node::Switch(name) => name.clone(),
    };
    // Each link's two directions are neighbours.
    let rows = topology.links().iter().flat_map(|Link { a, b, .. }| [[a, b], [b, a]]);
    let messages = timeline.transfers.iter().map(|transfer| {
        let hops = transfer
            .hops
            .iter()
            .map(|hop| json!([2 * hop.link + usize::from(hop.reversed), hop.start_us, hop.end_us]));
        json!({
            "from": transfer.send.rank,
            "to": transfer.receive.rank,
            "step": lineage.number(transfer.send),
            "bytes": transfer.bytes,
            "sent": transfer.sent_us,
            "arrived": transfer.arrived_us,
            "hops": hops.collect::<Value>(),
        })
    });
    json!({
        "name": file.name,
        "facts": facts,
        "reduces": outline.collective.reduces(),
        "total": timeline.total_us,
        "rows": rows.map(|ends| ends.map(name).join(" → ")).collect::<Value>(),
        "steps": lineage.steps,
        "messages": messages.collect::<Value>(),
    })
}

fn page(picture: &str, data: &Value) -> String {
    // Within a script, only `<` can start what ends it.
    let data = data.to_string().replace('<', "\\u003c");
    let (style, script) = (include_str!("page.css"), include_str!("page.js"));
    format!(
        include_str!("page.html"),
        style = style,
        picture = picture,
        data = data,
        script = script
    )
}
