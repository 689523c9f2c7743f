//! The `unisono` command.

mod bench;
mod codec;
mod config;
mod cores;
mod explain;
mod launch;
mod output;
mod overrides;
mod progress;
mod schedule;
mod synth;
mod topo;
mod tune;
mod values;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::launch::Job;
use crate::values::parse_count;

/// Collective communication for CPUs and GPUs.
#[derive(Parser)]
#[command(name = "unisono", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a program's ranks on this host, and clean up after them
    Run {
        /// How many ranks to start
        #[arg(short = 'n', long, value_name = "N", value_parser = parse_count)]
        ranks: NonZeroUsize,
        /// Pin each rank to a core of its own, if there are enough
        #[arg(long)]
        bind: bool,
        /// Let the other ranks run on when one fails; the job succeeds if any rank does
        #[arg(long)]
        keep_going: bool,
        /// The program that every rank runs, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Time a collective over a range of sizes, and check its results
    Bench(Box<bench::Flags>),
    /// Show how GPUs, CPUs and NICs are linked, on this host or in a topology file
    Topo(topo::Flags),
    /// Work with a configuration file, which says what is compressed
    #[command(subcommand)]
    Config(config::Command),
    /// Work with a codec: a built-in one, or a plugin
    #[command(subcommand)]
    Codec(codec::Command),
    /// Measure links, codecs and algorithms, and store the result for UNISONO_TUNING
    Tune(tune::Flags),
    /// Say how a call would be carried out, and why
    Explain(explain::Flags),
    /// Find the best schedule for a topology, and say how near the bound it is
    Synth(Box<synth::Flags>),
    /// Prove that schedule files give the right result, with no race or deadlock
    Verify(schedule::verify::Flags),
    /// Write a schedule file in another format, or a built-in algorithm as one
    Convert(schedule::convert::Flags),
    /// Draw a schedule's timeline and the paths of its chunks, as one HTML page
    Show(schedule::show::Flags),
    /// Show the devices, CPU features and libraries that were found
    Info,
}

fn main() -> ExitCode {
    execute(Arguments::parse().command).unwrap_or_else(|error| {
        output::complain(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run { ranks, bind, keep_going, command } => {
            let ranks = ranks.get();
            let cores = if bind { cores::share_out(ranks, 1) } else { None };
            if bind && cores.is_none() {
                output::complain(format_args!("not binding: there are fewer than {ranks} cores"));
            }
            Job { program: &command[0], arguments: &command[1..], ranks, cores, keep_going }.run()
        }
        Command::Bench(flags) => bench::run(*flags),
        Command::Topo(flags) => topo::run(&flags),
        Command::Config(command) => config::run(&command),
        Command::Codec(command) => codec::run(&command),
        Command::Tune(flags) => tune::run(&flags),
        Command::Explain(flags) => explain::run(&flags),
        Command::Synth(flags) => synth::run(&flags),
        Command::Verify(flags) => schedule::verify::run(&flags),
        Command::Convert(flags) => schedule::convert::run(&flags),
        Command::Show(flags) => schedule::show::run(&flags),
        Command::Info => {
            output::print(unisono::system_report().to_string().trim_end())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
