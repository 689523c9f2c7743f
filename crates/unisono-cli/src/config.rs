//! `unisono config`: reads a configuration file as a job would.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use unisono_compute::Simd;
use unisono_policy::Policy;

use crate::output;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Find its faults, load its plugins, and show the policy that results
    Check {
        /// A file in COCCL's TOML
        file: PathBuf,
    },
}

pub(crate) fn run(Command::Check { file }: &Command) -> Result<ExitCode> {
    let policy = Policy::read(file, Simd::best())?;
    output::print(&policy)?;
    if !policy.remarks.is_empty() {
        output::print(format_args!("\n{}", policy.remarks.join("\n")))?;
    }
    Ok(ExitCode::SUCCESS)
}
