//! Predicts how long a schedule takes on a topology.

mod network;
mod route;

use std::cmp::Ordering;

use unisono_types::{DataType, Error, Result};

use crate::graph::Graph;
use crate::{
    Buffer, Coding, Form, Geometry, Lowering, Outline, Schedule, Segments, StepId, Topology,
};

/// What happened in a simulation. Times are microseconds since all ranks started together.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timeline {
    /// When the last message arrived.
    pub total_us: f64,
    /// Every message, by sender and then in the order listed.
    pub transfers: Vec<Transfer>,
    /// For each of the topology's links, the bytes carried from `a` to `b`, and from `b` to `a`.
    pub link_bytes: Vec<[u64; 2]>,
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

/// Times one call whose larger buffer has `bytes`, rounded down to equal segments of whole elements.
///
/// - A transfer occupies each link on its path for its size over that link's speed. Transfers on
///   a link queue in the order in which they reach it. Wide ones have the accumulator's size.
/// - Latency is paid once for each link, and does not occupy it.
/// - Switches cut through. A rank forwards a chunk only when it has all of it.
/// - Steps take no time, and wait only for their lane, their `after` and their messages.
/// - A message takes the path through the fewest ranks, and of those the one with the least link
///   time for a byte. All messages from one rank to another take the same path.
/// - From 64 MiB up, a schedule with chunks under 64 KiB is refused: the model has no cost for
///   each message, so it would flatter them.
///
/// The schedule must be well formed and free of deadlock. Its result is not checked.
pub fn simulate(
    schedule: &Schedule,
    topology: &Topology,
    bytes: u64,
    data_type: DataType,
) -> Result<Timeline> {
    simulate_coded(schedule, topology, (bytes, data_type), |_| 1.0)
}

/// As [`simulate`], where a frame has the size of its values divided by its `ratio`.
pub fn simulate_coded(
    schedule: &Schedule,
    topology: &Topology,
    (bytes, data_type): (u64, DataType),
    ratio: impl Fn(Coding) -> f64,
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

    let mut messages = graph.messages.clone();
    messages.sort_unstable_by_key(|message| (message.send, message.target));
    let transfers = messages.into_iter().map(|message| {
        let is_wide = Lowering::default().is_wide(message.form);
        let element = if is_wide { data_type.accumulator() } else { data_type };
        let bytes = (geometry.span(graph.step(message.send).extent).len * element.size()) as u64;
        let bytes = match message.form {
            Form::Coded(coding) => (bytes as f64 / ratio(coding)).ceil() as u64,
            _ => bytes,
        };
        let (send, receive) = (message.send, message.receive);
        Transfer { send, receive, bytes, sent_us: 0.0, arrived_us: 0.0, hops: Vec::new() }
    });
    Ok(network::run(&graph, topology, transfers.collect()))
}

/// The elements in each segment of a call of `bytes`.
fn segment_len(outline: &Outline, bytes: u64, data_type: DataType) -> Result<usize> {
    const MAX_BYTES: u64 = 1 << 44;
    const LARGE_MESSAGE: u64 = 64 << 20;
    const SMALLEST_CHUNK: u64 = 64 << 10;

    let segments = |buffer| outline.segments(outline.root, buffer);
    let segment_bytes = bytes / segments(Buffer::Input).max(segments(Buffer::Output)) as u64;
    let chunk_bytes = segment_bytes / outline.pieces as u64;
    let fault = if bytes > MAX_BYTES {
        "the most is 16 TiB".into()
    } else if bytes >= LARGE_MESSAGE && chunk_bytes < SMALLEST_CHUNK {
        format!("chunks would have {chunk_bytes} bytes, but from 64 MiB up they need 64 KiB")
    } else {
        return Ok(segment_bytes as usize / data_type.size());
    };
    Err(Error::invalid_argument(format!("cannot simulate {bytes} bytes: {fault}")))
}

/// A time that can be a key in a heap.
#[derive(Clone, Copy, Default, PartialEq)]
struct Micros(f64);

impl Eq for Micros {}

impl Ord for Micros {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Micros {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
