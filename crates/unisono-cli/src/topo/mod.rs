//! `unisono topo`: showing a topology, and saving it.

mod dot;
mod forest;
mod generate;
mod layout;
mod svg;
mod text;
mod view;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use unisono_machine::{Sources, TopologyFile, detect};
use unisono_schedule::Topology;

use crate::output;
use view::View;

#[derive(Args)]
pub(crate) struct Flags {
    /// A topology in Unisono's TOML, NCCL's XML or SyCCL's JSON [default: detect this host's]
    #[arg(conflicts_with = "generate")]
    file: Option<PathBuf>,
    /// Also save it: as a topology (.toml), a picture (.svg) or a Graphviz graph (.dot)
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    cluster: generate::Flags,
}

enum Format {
    Toml,
    Svg,
    Dot,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("toml") => Self::Toml,
            Some("svg") => Self::Svg,
            Some("dot") => Self::Dot,
            _ => bail!("cannot write {}: the name must end in .toml, .svg or .dot", path.display()),
        })
    }
}

/// An SVG picture. `fallback` is the name of a topology that has none.
pub(crate) fn picture(topology: &Topology, fallback: &str) -> String {
    svg::draw(&View::new(topology, fallback))
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let format = flags.output.as_deref().map(Format::of).transpose()?;
    let TopologyFile { topology, toml, .. } = match &flags.file {
        Some(file) => TopologyFile::load(file)?,
        None => flags.cluster.topology().unwrap_or_else(|| detect(&Sources::default()))?.into(),
    };
    let stem = flags.file.as_deref().and_then(Path::file_stem).unwrap_or("this host".as_ref());
    let view = View::new(&topology, &stem.to_string_lossy());
    output::print(text::draw(&view))?;

    if let Some((path, format)) = flags.output.as_deref().zip(format) {
        let contents = match format {
            Format::Toml => toml,
            Format::Svg => svg::draw(&view),
            Format::Dot => dot::draw(&view),
        };
        unisono_runtime::save::replace(path, &contents)
            .with_context(|| format!("cannot write {}", path.display()))?;
        output::remark(format_args!("Saved {}", path.display()));
    }
    Ok(ExitCode::SUCCESS)
}
