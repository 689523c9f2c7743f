//! What keeps a right schedule from running, or from serving some calls.

use unisono_device::kernel::Table;
use unisono_device::kernel::abi::{MAX_RANKS, THREADS};
use unisono_formats::ScheduleFile;
use unisono_schedule::{
    Channel, Fitted, Form, IslandStep, Lowering, Operand, Outline, Protocol, Schedule, Step,
    Verdict,
};
use unisono_types::{Collective, Error, Result};

use super::Site;
use super::loaded::Objection;
use crate::Settings;

/// A clause on each limit that a verified `file` meets in a job on its own hosts.
pub fn schedule_limits(file: &ScheduleFile) -> Vec<String> {
    let (settings, hosts) = (&Settings::default(), &file.schedule.hosts);
    let runs_kernels = hosts.count() == 1;
    let fitted = fit(file, Site { settings, hosts, runs_kernels })
        .and_then(|it| check_engine(&it.schedule, runs_kernels).map(|()| it));
    let Fitted { schedule, verdict, .. } = match fitted {
        Ok(fitted) => fitted,
        Err(cause) => return vec![format!("a job on its hosts cannot use it, since {cause}")],
    };
    let mut limits = Vec::new();
    if let Some(channel) = engine_among(&schedule.channels()) {
        limits.push(format!("its {channel} channel takes GPU ranks that are all on one host"));
    } else if runs_kernels && hosts.ranks() <= MAX_RANKS && outgrows_kernels(&schedule) {
        limits.push(format!(
            "a GPU kernel takes {THREADS} steps, messages and operands of a rank, and \
             {MAX_RANKS} segments; so on GPUs it goes through the host's proxy, which is much slower"
        ));
    }
    if schedule.has_frames() {
        limits.push("it is compressed only in calls to which the policy gives a codec".into());
    } else if rounds_partial_sums(&schedule, &verdict) {
        limits
            .push("it rounds partial sums, and so serves no average of f16 or 8-bit floats".into());
    }
    limits
}

/// The schedule as it would run at the `site`, or why the host's executor does not take it.
pub(super) fn fit(file: &ScheduleFile, site: Site<'_>) -> Result<Fitted> {
    if file.schedule.outline.collective == Collective::SendRecv {
        return Err(Error::unsupported("sends and receives take no schedule"));
    }
    // A library adds in an order of its own.
    let may_delegate = !site.settings.ordered;
    let fitted =
        with_all_channels(file, site).fitted(site.hosts, may_delegate).map_err(|cause| {
            Error::invalid_argument(format!("it cannot run on this job's hosts: {cause}"))
        })?;
    check_size(&fitted.schedule)?;
    Ok(fitted)
}

/// The first that only GPUs have.
pub(super) fn engine_among(channels: &[Channel]) -> Option<Channel> {
    channels.iter().copied().find(|it| matches!(it, Channel::Port | Channel::Switch))
}

pub(super) fn check_engine(schedule: &Schedule, runs_kernels: bool) -> Result<()> {
    match engine_among(&schedule.channels()) {
        Some(channel) if !runs_kernels => Err(Error::unsupported(format!(
            "it uses the {channel} channel within a host, which takes GPU ranks that are all on \
             one host and have no island library"
        ))),
        Some(channel) if outgrows_kernels(schedule) => {
            Err(Error::unsupported(Objection::Oversize(channel).to_string()))
        }
        _ => Ok(()),
    }
}

/// Whether a sum may be rounded to the element type before an average divides it.
pub(super) fn rounds_partial_sums(schedule: &Schedule, verdict: &Verdict) -> bool {
    let is_wide = |operand: &Operand| operand.form() == Some(Form::Wide);
    // Rounding one rank's own elements is harmless, though the verdict counts it.
    let narrows = |step: &Step| {
        let is_sum = step.sources.len() > 1 || step.sources.iter().any(is_wide);
        is_sum && !step.completes && !step.targets.iter().all(is_wide)
    };
    // A library rounds its sum even if that holds all ranks.
    let is_librarys = |step: &Step| {
        schedule.hosts.has_libraries() && matches!(step.island, Some(IslandStep::Reduce(_)))
    };
    let mut steps = schedule.shares.iter().flat_map(|share| &share.steps);
    !schedule.outline.collective.is_custom()
        && steps.any(|step| (verdict.roundings > 1 && narrows(step)) || is_librarys(step))
}

/// Whether no GPU's kernels take it. One that is nearly too large may still not fit a job's.
pub(super) fn outgrows_kernels(Schedule { outline, shares, .. }: &Schedule) -> bool {
    let has_table = |rank| {
        let program = Lowering::default().lower(outline, rank, |it| shares[it].clone(), |_| false);
        Table::new(&program, true).is_ok()
    };
    outline.ranks.max(outline.most_segments()) > MAX_RANKS
        || shares.iter().any(|share| share.steps.len() > THREADS)
        || !(0..outline.ranks).all(has_table)
}

/// Ranks must know all channels to cut their tiles alike, so a schedule names all or none.
fn with_all_channels(file: &ScheduleFile, site: Site<'_>) -> Schedule {
    let mut steps = file.schedule.shares.iter().flat_map(|share| &share.steps);
    let names_some = steps.any(|step| step.channel.is_some());
    let channel = match (site.settings.protocol, file.protocol) {
        (Some(Protocol::Port), _) if site.runs_kernels => Channel::Port,
        _ if !names_some => return file.schedule.clone(),
        (Some(Protocol::Packets), _) | (None, Some(Protocol::Packets)) => Channel::Packets,
        _ => Channel::Bulk,
    };
    file.schedule.clone().over(channel)
}

fn check_size(Schedule { outline, .. }: &Schedule) -> Result<()> {
    for (what, needed, most) in [
        (
            "messages from one rank to another",
            outline.messages_per_pair,
            Outline::MOST_MESSAGES_PER_PAIR,
        ),
        ("chunks of staging memory on a rank", outline.slots, Outline::MOST_SLOTS),
    ] {
        if needed > most {
            return Err(Error::unsupported(format!(
                "it needs {needed} {what}, but the most is {most}"
            )));
        }
    }
    Ok(())
}
