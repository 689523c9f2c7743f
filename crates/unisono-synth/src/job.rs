//! Schedules that a job makes for itself, which must beat its built-in algorithms in earnest.
//!
//! The executors cut chunks into tiles, which hides the built-in algorithms' waits, and they pay for
//! each message. So here a built-in algorithm takes only as long as its busiest wire, and both sides
//! are charged for their messages.

use unisono_schedule::{Schedule, Topology, Verdict, simulate};
use unisono_types::{Collective, DataType, Hosts, Result};

use crate::solver::Native;
use crate::{Observer, Report, Request, built_in, synthesize};

/// Each piece adds messages to every round.
const MOST_PIECES: usize = 6;
const BYTES_FOR_EACH_RANK: u64 = 8 << 20;
const US_PER_MESSAGE: f64 = 5.0;
/// The share of a built-in algorithm's time that a schedule must stay under.
const MARGIN: f64 = 0.9;

/// A schedule that is predicted to win.
#[derive(Clone, Debug)]
pub struct Winner {
    /// It is verified.
    pub schedule: Schedule,
    /// What the verifier has said.
    pub verdict: Verdict,
    /// For a large call.
    pub report: Report,
    /// The least size at which it wins.
    pub from_bytes: u64,
    /// It also wins for 16-bit floats, though its partial sums travel wide.
    pub for_narrow_sums: bool,
}

/// A call's time by its size.
#[derive(Clone, Copy)]
struct Line {
    fixed_us: f64,
    us_per_byte: f64,
    /// If its tiles keep the busiest wire busy.
    least_us_per_byte: f64,
}

/// `None` if no schedule is found that beats the built-in algorithms on the job's own `hosts`.
pub fn for_job(
    (topology, hosts): (&Topology, &Hosts),
    collective: Collective,
    observer: Observer<'_>,
) -> Result<Option<Winner>> {
    let bytes = BYTES_FOR_EACH_RANK * topology.ranks() as u64;
    let request = Request { most_pieces: MOST_PIECES, ..Request::new(collective, bytes) };
    let found = synthesize(topology, &request, &Native, observer)?;
    let demand = request.demand(topology.ranks())?;
    let wins_from = |data_type| -> Result<Option<u64>> {
        let line = |schedule: &Schedule| Line::of(schedule, topology, bytes, data_type);
        let (ours, mut least) = (line(&found.schedule)?, 0.0_f64);
        for theirs in built_in::all(hosts, std::slice::from_ref(hosts), &demand)
            .filter_map(|it| line(&it.1).ok())
        {
            let gain = MARGIN * theirs.least_us_per_byte - ours.us_per_byte;
            if gain <= 0.0 {
                return Ok(None);
            }
            least = least.max((ours.fixed_us - MARGIN * theirs.fixed_us) / gain);
        }
        Ok((least as u64).checked_next_power_of_two())
    };
    let Some(from_bytes) = wins_from(DataType::F32)? else { return Ok(None) };
    let narrow = if collective.reduces() { wins_from(DataType::Bf16)? } else { Some(from_bytes) };
    Ok(Some(Winner {
        from_bytes: narrow.unwrap_or(0).max(from_bytes),
        for_narrow_sums: narrow.is_some(),
        schedule: found.schedule,
        verdict: found.verdict,
        report: found.report,
    }))
}

impl Line {
    fn of(
        schedule: &Schedule,
        topology: &Topology,
        bytes: u64,
        data_type: DataType,
    ) -> Result<Self> {
        let latency_us = simulate(schedule, topology, 0, data_type)?.total_us;
        let timeline = simulate(schedule, topology, bytes, data_type)?;
        let of_ranks = timeline.transfers.chunk_by(|a, b| a.send.rank == b.send.rank);
        Ok(Self {
            fixed_us: latency_us
                + US_PER_MESSAGE * of_ranks.map(<[_]>::len).max().unwrap_or(0) as f64,
            us_per_byte: timeline.total_us / bytes as f64,
            least_us_per_byte: timeline.busiest_link_us(topology) / bytes as f64,
        })
    }
}
