//! Predicts how long a schedule takes on a topology.

mod network;
mod route;

use std::cmp::Ordering;

use unisono_types::{DataType, Error, Result};

pub use self::route::Routes;
use crate::graph::Graph;
use crate::{
    Coding, Form, Geometry, Lowering, Outline, Schedule, Segments, Step, StepId, Topology,
};

/// The largest call that can be simulated: 16 TiB.
pub const MOST_SIMULATED_BYTES: u64 = 1 << 44;

/// The fewest bytes that a chunk may have in a call of `bytes`. The model has no cost for each
/// message, so it would flatter a large call in small chunks.
pub fn smallest_simulated_chunk(bytes: u64) -> u64 {
    if bytes >= 64 << 20 { 64 << 10 } else { 0 }
}

/// What happened in a simulation. Times are microseconds since all ranks started together.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timeline {
    /// When the last step was done.
    pub total_us: f64,
    /// Every message, by sender and then in the order listed.
    pub transfers: Vec<Transfer>,
    /// For each of the topology's links, the bytes carried from `a` to `b`, and from `b` to `a`.
    pub link_bytes: Vec<[u64; 2]>,
}

impl Timeline {
    /// For how long the busiest direction of any of the `topology`'s links was occupied.
    pub fn busiest_link_us(&self, topology: &Topology) -> f64 {
        let links = topology.links().iter().zip(&self.link_bytes);
        links.map(|(link, &[there, back])| link.occupancy_us(there.max(back))).fold(0.0, f64::max)
    }
}

/// One message's journey.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transfer {
    /// The step that sent it.
    pub send: StepId,
    /// The step that received it.
    pub receive: StepId,
    /// Its size.
    pub bytes: u64,
    /// When it was ready to leave.
    pub sent_us: f64,
    /// When its last byte arrived.
    pub arrived_us: f64,
    /// The links that it crossed, in order.
    pub hops: Vec<Hop>,
}

/// The time for which a transfer occupied one direction of a link.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hop {
    /// The link's place in [`Topology::links`].
    pub link: usize,
    /// It went from the link's `b` to its `a`.
    pub reversed: bool,
    /// When its turn came.
    pub start_us: f64,
    /// When the link was free again.
    pub end_us: f64,
}

/// What a codec saves, and what that costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CodecCost {
    /// The size of the values over that of their frame.
    pub ratio: f64,
    /// The values that a rank encodes, or decodes, in 10⁹ bytes a second.
    pub gb_per_s: f64,
}

/// Times one call whose larger buffer has `bytes`, rounded down to equal segments of whole elements.
///
/// - A transfer occupies each link on its path for its size over that link's speed. Transfers on
///   a link queue in the order in which they reach it. Wide ones have the accumulator's size.
/// - Latency is paid once for each link, and does not occupy it.
/// - Switches cut through. A rank forwards a chunk only when it has all of it.
/// - Steps take no time, and wait only for their lane, their `after` and their messages.
/// - A message takes the path through the fewest ranks, and of those the one with the least link
///   time for a byte. All messages between two ranks take the same path, in either direction, and
///   pairs of ranks are spread over equally good ones.
/// - A schedule with chunks under the [smallest](smallest_simulated_chunk) is refused.
///
/// The schedule must be well formed and free of deadlock. Its result is not checked.
pub fn simulate(
    schedule: &Schedule,
    topology: &Topology,
    bytes: u64,
    data_type: DataType,
) -> Result<Timeline> {
    simulate_coded(schedule, topology, (bytes, data_type), |_| CodecCost {
        ratio: 1.0,
        gb_per_s: f64::INFINITY,
    })
}

/// As [`simulate`], where frames are smaller, and a step takes the time to read and make them.
pub fn simulate_coded(
    schedule: &Schedule,
    topology: &Topology,
    (bytes, data_type): (u64, DataType),
    cost: impl Fn(Coding) -> CodecCost,
) -> Result<Timeline> {
    let graph = Graph::new(schedule)?;
    let outline = &schedule.outline;
    if outline.ranks != topology.ranks() {
        let (ours, theirs) = (outline.ranks, topology.ranks());
        let message = format!("the schedule is for {ours} ranks, but the topology has {theirs}");
        return Err(Error::invalid_argument(message));
    }
    let segments = Segments::Uniform(segment_len(outline, bytes, data_type)?);
    let geometry = Geometry { input: segments, output: segments, pieces: outline.pieces };

    let raw_bytes = |step: &Step, form| {
        let is_wide = Lowering::default().is_wide(form);
        let element = if is_wide { data_type.accumulator() } else { data_type };
        (geometry.span(step.extent).len * element.size()) as u64
    };
    let step_us = |step: &Step| {
        let us = |it| raw_bytes(step, Form::Coded(it)) as f64 / (cost(it).gb_per_s * 1e3);
        step.codec_passes().map(us).sum()
    };
    let mut messages = graph.messages.clone();
    messages.sort_unstable_by_key(|message| (message.send, message.target));
    let transfers = messages.into_iter().map(|message| {
        let bytes = raw_bytes(graph.step(message.send), message.form);
        let bytes = match message.form {
            Form::Coded(coding) => (bytes as f64 / cost(coding).ratio).ceil() as u64,
            _ => bytes,
        };
        let (send, receive) = (message.send, message.receive);
        Transfer { send, receive, bytes, sent_us: 0.0, arrived_us: 0.0, hops: Vec::new() }
    });
    Ok(network::run(&graph, topology, transfers.collect(), step_us))
}

/// The elements in each segment of a call of `bytes`.
fn segment_len(outline: &Outline, bytes: u64, data_type: DataType) -> Result<usize> {
    let segment_bytes = bytes / outline.most_segments() as u64;
    let chunk_bytes = segment_bytes / outline.pieces as u64;
    let fault = if bytes > MOST_SIMULATED_BYTES {
        "the most is 16 TiB".into()
    } else if chunk_bytes < smallest_simulated_chunk(bytes) {
        format!("chunks would have {chunk_bytes} bytes, but from 64 MiB up they need 64 KiB")
    } else {
        return Ok(segment_bytes as usize / data_type.size());
    };
    Err(Error::invalid_argument(format!("cannot simulate {bytes} bytes: {fault}")))
}

/// A time that can be a key in a heap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Micros(pub f64);

impl Eq for Micros {}

impl Ord for Micros {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Micros {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
