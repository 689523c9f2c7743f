//! `unisono explain`: says what a call would use in a job of some shape, without starting one.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use unisono::tuning::{Query, Supposition};
use unisono::{Collective, DataType};
use unisono_types::{Fingerprint, Operator};

use crate::output;
use crate::overrides::{Overrides, parse_setting};
use crate::values::{Device, HostSizes, parse_data_type, parse_size};

const MOST_RANKS: usize = Fingerprint::MAX_RANKS;

#[derive(Args)]
pub(crate) struct Flags {
    /// Such as all-reduce; a send-recv is from the first rank to the last
    collective: Collective,
    /// The size of a rank's larger buffer; K, M and G are powers of 1024
    #[arg(long, value_name = "SIZE", value_parser = parse_size, required_unless_present = "variable")]
    size: Option<usize>,
    /// The counts differ from rank to rank
    #[arg(long, conflicts_with = "size")]
    variable: bool,
    /// The operator of a reduction [default: sum]
    #[arg(short = 'o', long)]
    op: Option<Operator>,
    /// The root of broadcast, reduce, gather and scatter
    #[arg(short = 'r', long, value_name = "RANK", default_value = "0")]
    root: usize,
    /// A send-recv is from the last rank to the first
    #[arg(long)]
    backward: bool,
    /// The element type
    #[arg(short = 'd', long, value_name = "TYPE", default_value = "f32", value_parser = parse_data_type)]
    datatype: DataType,
    /// The ranks on each host, such as 8+8; or HOSTSxRANKS, such as 64x8
    #[arg(long, value_name = "N+...", default_value = "2")]
    ranks: HostSizes,
    /// Where the buffers are
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// The policy [default: UNISONO_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// What `unisono tune` has stored [default: UNISONO_TUNING]
    #[arg(long, value_name = "FILE")]
    tuning: Option<String>,
    /// The communicator's label under a policy for training: dp, tp or pp
    #[arg(long, value_parser = parse_setting("role"))]
    role: Option<String>,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let ranks = flags.ranks.ranks();
    ensure!(ranks <= MOST_RANKS, "--ranks makes {ranks}, but a job has at most {MOST_RANKS}");
    let collective = flags.collective;
    ensure!(flags.op.is_none() || collective.reduces(), "{collective} takes no --op");
    ensure!(
        !flags.backward || collective == Collective::SendRecv,
        "only send-recv goes --backward"
    );
    let settings = [("config", &flags.config), ("tuning", &flags.tuning), ("role", &flags.role)];
    let builder = Overrides::new(settings.map(|(name, value)| (name, value.as_deref()))).builder();
    let query = match flags.size {
        Some(bytes) => Query::new(collective, flags.datatype, bytes),
        None => Query::variable(collective, flags.datatype),
    };
    let explanation = builder.explain(&Supposition {
        host_sizes: flags.ranks.sizes().collect(),
        has_gpus: flags.device == Device::Gpu,
        query: query.operator(flags.op).root(flags.root),
        is_backward: flags.backward,
    })?;
    output::print(explanation.to_string().trim_end())?;
    Ok(ExitCode::SUCCESS)
}
