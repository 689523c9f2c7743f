//! `unisono bench`: times a collective over a range of sizes, and checks its results.

mod call;
mod check;
mod connect;
mod flags;
mod measure;
mod memory;
mod number;
mod operation;
mod pattern;
mod plan;
mod shape;
mod sweep;
mod table;
mod team;
mod workload;

use std::process::ExitCode;
use std::sync::mpsc;
use std::{env, thread};

use anyhow::{Context, Result, bail};
use rustix::thread::CpuSet;
use unisono::{ErrorKind, Launch};

use self::flags::Device;
pub(crate) use self::flags::Flags;
use self::plan::Plan;
use self::sweep::Verdict;
use self::team::Team;
use crate::cores;
use crate::launch::Job;

const CONNECTIONS_VARIABLE: &str = "CUDA_DEVICE_MAX_CONNECTIONS";

/// Must be called before the process has a second thread.
pub(crate) fn run(flags: Flags) -> Result<ExitCode> {
    let launch = Launch::detect()?;
    let plan = Plan::new(flags, launch.as_ref().map(Launch::ranks))?;
    if plan.flags.device == Device::Gpu && env::var_os(CONNECTIONS_VARIABLE).is_none() {
        // Ranks on one GPU wait for each other, so their streams must not share a hardware queue.
        // SAFETY: there is no other thread yet.
        unsafe { env::set_var(CONNECTIONS_VARIABLE, "32") };
    }
    match launch.filter(|launch| launch.ranks() > 1) {
        None if plan.processes > 1 => start_processes(&plan),
        launch => run_threads(&plan, launch.as_ref()),
    }
}

/// Runs this very command once for each process.
fn start_processes(plan: &Plan) -> Result<ExitCode> {
    let program = env::current_exe().context("cannot find the unisono binary")?;
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let cores = share_cores(plan, plan.processes, plan.ranks_per_process());
    let (program, ranks) = (program.as_os_str(), plan.processes);
    Job { program, arguments: &arguments, ranks, cores, keep_going: false }
        .run_after(|| connect::overrides(&plan.flags).check(plan.ranks, plan.flags.device))
}

fn run_threads(plan: &Plan, launch: Option<&Launch>) -> Result<ExitCode> {
    let (members, device) = connect::connect(plan, launch)?;
    let reports = members[0].communicator.rank() == 0;
    let aborters: Vec<_> =
        members.iter().map(|member| member.communicator.abort_handle()).collect();
    // With more cores than its own share, this process cannot know which the others will take.
    let cpus = cores::available().len();
    let owns_cores = plan.processes == 1 || cpus == plan.ranks_per_process();
    let heading = table::heading(plan, &device, members[0].communicator.hosts(), cpus);
    let cores = share_cores(plan, plan.threads, plan.ranks_per_thread).filter(|_| owns_cores);

    let (outcomes, received) = mpsc::channel();
    // An outcome is sent before the abort that it causes, so the first error is the cause.
    let conclude = |outcome: Result<Verdict>| {
        let failed = outcome.is_err();
        outcomes.send(outcome).expect("the receiver outlives the threads");
        if failed {
            aborters.iter().for_each(unisono::AbortHandle::abort);
        }
    };
    let work = |team: Team, cpus: Option<CpuSet>| {
        let bound = cpus.as_ref().map_or(Ok(()), cores::bind).context("cannot bind a thread");
        let outcome = bound.and_then(|()| sweep::sweep(plan, &team, &heading));
        conclude(outcome.with_context(|| format!("rank {}", team.first().rank())));
    };
    thread::scope(|threads| {
        let mut members = members.into_iter();
        for index in 0..plan.threads {
            let team = Team::new(members.by_ref().take(plan.ranks_per_thread).collect());
            let cpus = cores.as_ref().map(|cores| cores[index]);
            if let Err(error) =
                thread::Builder::new().spawn_scoped(threads, move || work(team, cpus))
            {
                return conclude(Err(error).context("cannot start a thread"));
            }
        }
    });

    let mut verdicts = match received.try_iter().collect::<Result<Vec<_>>>() {
        Err(error) if plan.processes > 1 && is_anothers_abort(&error) => {
            return Ok(ExitCode::FAILURE);
        }
        verdicts => verdicts?.into_iter(),
    };
    match verdicts.find(|verdict| matches!(verdict, Verdict::Failed(_))) {
        Some(Verdict::Failed(reason)) if reports => bail!(reason),
        Some(_) => Ok(ExitCode::FAILURE),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// The rank that aborted prints the cause, which more errors would only bury.
fn is_anothers_abort(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<unisono::Error>();
    error.is_some_and(|it| it.kind() == ErrorKind::Aborted && it.rank().is_some())
}

/// Ranks on a GPU stay unbound: the driver's threads would have to share their core.
fn share_cores(plan: &Plan, takers: usize, each: usize) -> Option<Vec<CpuSet>> {
    cores::share_out(takers, each).filter(|_| plan.flags.device == Device::Cpu)
}
