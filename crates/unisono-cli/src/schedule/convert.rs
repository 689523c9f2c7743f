//! `unisono convert`: writes a schedule file, or a built-in algorithm, in a format.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};
use unisono_formats::{Format, ScheduleFile};
use unisono_schedule::Algorithm;
use unisono_types::{Collective, Hosts, Rank};

use crate::values::HostSizes;

/// The shares of all ranks grow with the square of their number, and beyond this outgrow any file.
const MOST_RANKS: usize = 512;

#[derive(Args)]
#[command(group = ArgGroup::new("source").args(["file", "algorithm"]).required(true))]
pub(crate) struct Flags {
    /// A schedule in Unisono's JSON or MSCCL's XML, an MSCCL++ plan or a SyCCL result
    #[arg(conflicts_with_all = ["collective", "ranks", "root"])]
    file: Option<PathBuf>,
    /// Where to write it: as Unisono's JSON (.json) or MSCCL's XML (.xml)
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Write this built-in algorithm, such as ring
    #[arg(long, value_name = "NAME", requires = "ranks")]
    algorithm: Option<Algorithm>,
    /// What the algorithm performs
    #[arg(long, value_name = "NAME", default_value = "all-reduce")]
    collective: Collective,
    /// Its ranks on each host, such as 8+8; or HOSTSxRANKS, such as 4x8
    #[arg(long, value_name = "N+...")]
    ranks: Option<HostSizes>,
    /// Its root, if it has one
    #[arg(long, value_name = "RANK", default_value = "0")]
    root: Rank,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let format = Format::for_path(&flags.output)?;
    let file = match (&flags.file, flags.algorithm) {
        (Some(path), _) => super::load(path)?,
        (None, Some(algorithm)) => built_in(algorithm, flags)?,
        (None, None) => bail!("name a FILE or an --algorithm"),
    };
    super::store(&flags.output, &unisono_formats::write(&file, format)?)?;
    super::print_notes(&flags.output, &unisono_formats::losses(&file, format));
    Ok(ExitCode::SUCCESS)
}

fn built_in(algorithm: Algorithm, flags: &Flags) -> Result<ScheduleFile> {
    let hosts = flags.ranks.as_ref().context("--algorithm needs --ranks")?;
    let ranks = hosts.ranks();
    ensure!(
        ranks <= MOST_RANKS,
        "--ranks makes {ranks}, but a file is written for at most {MOST_RANKS}"
    );
    let hosts = Hosts::new(hosts.sizes().enumerate().flat_map(|(host, size)| vec![host; size]));
    let schedule = algorithm.schedule(flags.collective, &hosts, flags.root)?;
    Ok(ScheduleFile::new(format!("{algorithm}-{}", flags.collective), schedule)?)
}
