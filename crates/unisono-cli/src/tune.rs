//! `unisono tune`: measures a job of the shape that it is started in, and stores the result.

use std::env;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use unisono::tuning::{Progress, Tuning};
use unisono::{Communicator, CommunicatorBuilder, Gpu, Launch, Op};
use unisono_runtime::save;

use crate::launch::Job;
use crate::output;
use crate::overrides::Overrides;
use crate::progress::Bar;
use crate::values::{Device, parse_count, parse_size};

#[derive(Args)]
pub(crate) struct Flags {
    /// Where rank 0 stores the result; what the file has for other shapes of job is kept
    #[arg(short = 'o', long, value_name = "FILE")]
    output: PathBuf,
    /// The policy whose rules and range are measured [default: UNISONO_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// The largest size to try [default: the policy's, as far as memory allows]
    #[arg(short = 'e', long, value_name = "SIZE", value_parser = parse_size)]
    max_bytes: Option<usize>,
    /// Ranks to start on this host, unless a launcher has started them [default: 2]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    ranks: Option<NonZeroUsize>,
    /// Where the buffers are; ranks take the visible GPUs in turn
    #[arg(long, default_value = "cpu")]
    device: Device,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let wanted = flags.ranks.map(NonZeroUsize::get);
    let Some(launch) = Launch::detect()?.filter(|launch| launch.ranks() > 1) else {
        ensure!(wanted != Some(1), "a single rank has no link to measure");
        let (program, arguments): (_, Vec<_>) =
            (env::current_exe()?, env::args_os().skip(1).collect());
        let (program, ranks) = (program.as_os_str(), wanted.unwrap_or(2));
        return Job { program, arguments: &arguments, ranks, cores: None, keep_going: false }
            .run_after(|| overrides(flags).check(ranks, flags.device));
    };
    let started = launch.ranks();
    ensure!(
        wanted.is_none_or(|it| it == started),
        "--ranks is not the {started} that were started"
    );

    let builder = builder(flags, &launch)?;
    let comm = builder.clone().from_env()?;
    // Before the measuring, which a file that cannot be written would waste.
    let stored = (comm.rank() == 0).then(|| open(&flags.output)).transpose();
    let mut refusals = [u8::from(stored.is_err())];
    comm.all_reduce(&mut refusals, Op::Max)?;
    let stored = stored?;
    if refusals != [0] {
        return Ok(ExitCode::FAILURE);
    }

    let mut tuning = measure(&comm, flags)?;
    if tuning.has_libraries() {
        tuning.merge(measure(&builder.set("island_library", "none").from_env()?, flags)?);
    }
    if let Some(mut stored) = stored {
        stored.merge(tuning);
        store(&flags.output, &stored)?;
        output::print(format_args!(
            "Stored. To use it, set UNISONO_TUNING={}",
            std::path::absolute(&flags.output)?.display()
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn overrides(flags: &Flags) -> Overrides<'_> {
    Overrides::new([("tuning", Some("off")), ("config", flags.config.as_deref())])
}

fn builder(flags: &Flags, launch: &Launch) -> Result<CommunicatorBuilder> {
    let mut builder = overrides(flags).builder().for_part_of_job();
    if flags.device == Device::Gpu {
        let seat = launch.local_rank().unwrap_or(launch.rank());
        builder = builder.gpu(&Gpu::open(seat % Gpu::count()?.max(1))?);
    }
    Ok(builder)
}

/// What the file holds, once it has proved to be writable.
fn open(path: &Path) -> Result<Tuning> {
    let stored = if path.exists() { Tuning::load(path)? } else { Tuning::default() };
    store(path, &stored).map(|()| stored)
}

fn store(path: &Path, tuning: &Tuning) -> Result<()> {
    save::replace(path, &tuning.to_json())
        .with_context(|| format!("cannot write {}", path.display()))
}

fn measure(comm: &Communicator, flags: &Flags) -> Result<Tuning> {
    let bar = Bar::new();
    let show = |Progress { done, total, subject, .. }| {
        let words = format_args!("{done}/{total} {subject}");
        if comm.rank() == 0 && !bar.show(done as f64 / total as f64, words) {
            output::remark(words);
        }
    };
    Ok(comm.tune(flags.max_bytes.unwrap_or(usize::MAX), show)?)
}
