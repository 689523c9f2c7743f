//! Schedules for a job's own topology: rank 0 makes them, or finds them in its cache, and hands them out.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use unisono_device::Cache;
use unisono_formats::{Format, ScheduleFile};
use unisono_machine::TopologyFile;
use unisono_observe::log;
use unisono_schedule::Topology;
use unisono_transport::{Alarm, Rendezvous};
use unisono_types::{Collective, Error, Hosts, Rank, Result};

use super::Site;
use super::limits::outgrows_kernels;
use super::sources::{Offer, Source};
use crate::settings::File;

/// Every rank holds and verifies the whole of each schedule.
const MOST_RANKS: usize = 128;
const COLLECTIVES: [Collective; 4] =
    [Collective::AllReduce, Collective::AllGather, Collective::ReduceScatter, Collective::AllToAll];

/// What `UNISONO_SYNTHESIS` asks for.
#[derive(Clone)]
pub(crate) enum Synthesis {
    Detected,
    Described(File<Topology>),
}

#[derive(Serialize, Deserialize)]
struct Parcel {
    schedule: String,
    for_narrow_sums: bool,
    /// For the log.
    news: String,
}

impl Synthesis {
    pub(crate) fn named(text: &str) -> Result<Option<Self>> {
        Ok(match &*text.to_ascii_lowercase() {
            "off" => None,
            "auto" => Some(Self::Detected),
            _ => File::named(text)?.map(Self::Described),
        })
    }

    /// Only rank 0 reads a file, so the others need not have it.
    pub(crate) fn name(&self) -> &'static str {
        if matches!(self, Self::Detected) { "auto" } else { "a file" }
    }
}

/// All ranks call it, and get the same.
pub(crate) fn synthesize(
    meeting: &Rendezvous,
    (rank, site): (Rank, Site<'_>),
    detect: impl FnOnce() -> Result<Topology>,
    alarm: Option<&Alarm>,
) -> Result<Vec<Offer>> {
    let Some(synthesis) = &site.settings.schedules.synthesis else { return Ok(Vec::new()) };
    let make = || match topology(synthesis, site, detect)? {
        Ok(topology) => cached(&topology, site, alarm),
        Err(why) => {
            log!(Plan, Info, "no schedules are synthesized, since {why}");
            Ok("[]".into())
        }
    };
    let text = if rank == 0 { make() } else { Ok(String::new()) };
    let text = hand_out(meeting, site, text.map_err(|cause| cause.about("UNISONO_SYNTHESIS")))?;
    let parcels: Vec<Parcel> = serde_json::from_str(&text)
        .map_err(|cause| Error::system("read rank 0's synthesized schedules", cause))?;
    let mut offers = Vec::new();
    for Parcel { schedule, for_narrow_sums, mut news } in parcels {
        let file = unisono_formats::read(schedule.as_bytes())?;
        if site.settings.ordered && !file.verdict.ordered {
            news += "; but it is not used, since UNISONO_REDUCTION is `ordered`";
        } else if site.runs_kernels && outgrows_kernels(&file.schedule) {
            news += "; but it is not used, since it is too large for the kernels";
        } else {
            offers.push(Offer {
                file: Arc::new(file),
                source: Source::Synthesis { for_narrow_sums },
            });
        }
        if rank == 0 {
            log!(Plan, Info, "{news}");
        }
    }
    Ok(offers)
}

/// Or else why there is nothing to synthesize.
fn topology(
    synthesis: &Synthesis,
    Site { settings, hosts, .. }: Site<'_>,
    detect: impl FnOnce() -> Result<Topology>,
) -> Result<Result<Arc<Topology>, String>> {
    let topology = match synthesis {
        Synthesis::Described(file) => file.read(|path| Ok(TopologyFile::load(path)?.topology))?,
        Synthesis::Detected if hosts.count() == 1 => {
            return Ok(Err("all ranks are on one host".into()));
        }
        Synthesis::Detected => Arc::new(detect()?),
    };
    let (ranks, described) = (hosts.ranks(), topology.ranks());
    Ok(Err(if described != ranks {
        format!("the topology has {described} ranks, and this communicator {ranks}")
    } else if !(2..=MOST_RANKS).contains(&ranks) {
        format!("that is for 2 to {MOST_RANKS} ranks; `unisono synth` takes more")
    } else if settings.algorithm.is_some() {
        "UNISONO_ALGORITHM names an algorithm".into()
    } else if hosts.has_libraries() {
        "islands' libraries take part".into()
    } else if settings.policy()?.rules().next().is_some() {
        "a policy compresses the built-in algorithms".into()
    } else {
        return Ok(Ok(topology));
    }))
}

/// A search that is cut short is used, but not stored.
fn cached(topology: &Topology, site: Site<'_>, alarm: Option<&Alarm>) -> Result<String> {
    // The other ranks wait no longer than the timeout.
    let deadline = Instant::now() + site.settings.timeout / 2;
    let must_end = || Instant::now() > deadline || alarm.is_some_and(|alarm| alarm().is_some());
    let mut unfinished = None;
    let mut build = || {
        log!(Plan, Info, "synthesizing schedules for {} ranks", topology.ranks());
        let text = search((topology, site.hosts), &must_end)?;
        if must_end() {
            unfinished = Some(text);
            return Err(Error::unsupported("the search was cut short"));
        }
        Ok(text.into_bytes())
    };
    let hosts: Vec<_> = (0..topology.ranks()).map(|rank| site.hosts.host_of(rank)).collect();
    let key =
        Sha256::digest(format!("{} {hosts:?} {}", env!("CARGO_PKG_VERSION"), topology.to_toml()));
    let built = match Cache::from_env("schedules") {
        Some(cache) => cache.get_or_build(&hex::encode(key), build),
        None => build(),
    };
    unfinished.map_or_else(|| Ok(String::from_utf8_lossy(&built?).into_owned()), Ok)
}

fn search(job: (&Topology, &Hosts), must_end: &dyn Fn() -> bool) -> Result<String> {
    let observer = |_| if must_end() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let mut parcels = Vec::new();
    for collective in COLLECTIVES.into_iter().take_while(|_| !must_end()) {
        let Some(winner) = unisono_synth::for_job(job, collective, &observer)? else {
            log!(Plan, Info, "no synthesized {collective} is predicted to beat the built-in ones");
            continue;
        };
        let mut file = ScheduleFile::with_verdict(
            format!("synthesized-for-job-{collective}"),
            winner.schedule,
            winner.verdict,
        )?;
        file.bytes = winner.from_bytes..=u64::MAX;
        let (name, report) = (&file.name, winner.report);
        parcels.push(Parcel {
            news: format!(
                "`{name}` is predicted to reach {:.3} of at most {:.3} GB/s",
                report.algbw_gb_per_s, report.bound_gb_per_s
            ),
            schedule: unisono_formats::write(&file, Format::Json)?,
            for_narrow_sums: winner.for_narrow_sums,
        });
    }
    Ok(serde_json::to_string(&parcels).expect("it has only strings and flags"))
}

/// Gives all ranks the text of rank 0, in parts that the rendezvous takes even when they are escaped.
fn hand_out(meeting: &Rendezvous, site: Site<'_>, text: Result<String>) -> Result<String> {
    let (mut rest, mut whole) = (text.as_deref().map_err(Error::clone), String::new());
    loop {
        let part = rest.as_mut().map_err(|error| error.clone()).map(|rest| {
            let most = (site.hosts.ranks() << 12).min(rest.len());
            let end = (0..=most).rfind(|&it| rest.is_char_boundary(it)).unwrap_or(0);
            let part;
            (part, *rest) = rest.split_at(end);
            part.to_owned()
        });
        match meeting.exchange(part)?.swap_remove(0) {
            part if part.is_empty() => return Ok(whole),
            part => whole += &part,
        }
    }
}
