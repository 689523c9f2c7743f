//! MSCCL's XML: each GPU has thread blocks, which send to one peer and receive from one.

mod blocks;
mod elements;
mod export;
mod losses;
mod meaning;
mod parse;
mod print;

use std::ops::RangeInclusive;

use unisono_schedule::Protocol;
use unisono_types::{Collective, Error, Rank, Result, named_enum};

pub(crate) use self::losses::losses;
use crate::kernel::{Order, Shape, Space};
use crate::text::Text;
use crate::{Placements, ScheduleFile};

/// The first name of each is the one that is written.
const COLLECTIVES: [(&str, Collective); 9] = [
    ("allreduce", Collective::AllReduce),
    ("allgather", Collective::AllGather),
    ("reducescatter", Collective::ReduceScatter),
    ("reduce-scatter", Collective::ReduceScatter),
    ("alltoall", Collective::AllToAll),
    ("broadcast", Collective::Broadcast),
    ("reduce", Collective::Reduce),
    ("gather", Collective::Gather),
    ("scatter", Collective::Scatter),
];

/// MSCCL demands a `proto`, and ignores attributes that it does not know. This one says that
/// `Simple` stands only for want of a choice.
const ANY_PROTO: &str = "unisono_any_proto";

named_enum! {
    enum Proto: "proto" {
        Simple = "Simple",
        Ll = "LL",
        Ll128 = "LL128",
    }
}

named_enum! {
    enum Kind: "type of step" {
        Send = "s",
        Receive = "r",
        ReceiveCopySend = "rcs",
        ReceiveReduceSend = "rrs",
        ReceiveReduceCopy = "rrc",
        ReceiveReduceCopySend = "rrcs",
        Copy = "cpy",
        Reduce = "re",
        Nop = "nop",
    }
}

struct Algo {
    name: String,
    proto: Proto,
    /// It has [`ANY_PROTO`].
    takes_any_proto: bool,
    shape: Shape,
    placements: Placements,
    /// As [`ScheduleFile::bytes`].
    bytes: RangeInclusive<u64>,
    gpus: Vec<Gpu>,
}

struct Gpu {
    scratch_chunks: usize,
    blocks: Vec<Block>,
}

#[derive(Default)]
struct Block {
    send: Option<Rank>,
    receive: Option<Rank>,
    channel: usize,
    steps: Vec<Instruction>,
}

#[derive(Clone, Copy)]
struct Instruction {
    kind: Kind,
    source: Option<Slot>,
    target: Option<Slot>,
    count: usize,
    /// A thread block of the same GPU, and its step.
    dependency: Option<(usize, usize)>,
    /// It tells other thread blocks that it has finished.
    announces: bool,
    line: usize,
}

/// A chunk of the GPU that performs a step.
type Slot = (Space, usize);

impl Kind {
    fn receives(self) -> bool {
        !matches!(self, Self::Send | Self::Copy | Self::Reduce | Self::Nop)
    }

    fn sends(self) -> bool {
        use Kind::*;
        matches!(self, Send | ReceiveCopySend | ReceiveReduceSend | ReceiveReduceCopySend)
    }

    fn has_source(self) -> bool {
        !matches!(self, Self::Receive | Self::ReceiveCopySend | Self::Nop)
    }

    fn has_target(self) -> bool {
        !matches!(self, Self::Send | Self::ReceiveReduceSend | Self::Nop)
    }
}

/// MSCCL counts the bytes and chunks of the larger buffer, except in a gather or a scatter. This
/// gives the segments that it counts, and by how much the larger buffer exceeds them.
fn counted_segments(collective: Collective, ranks: usize) -> (usize, u64) {
    match collective {
        Collective::AllGather | Collective::ReduceScatter | Collective::AllToAll => (ranks, 1),
        Collective::Gather | Collective::Scatter => (1, ranks as u64),
        _ => (1, 1),
    }
}

impl Algo {
    /// The messages that a connection of MSCCL's holds before a send blocks.
    fn window(&self) -> usize {
        if self.proto == Proto::Simple { 2 } else { 8 }
    }

    /// Fails with the cycle if blocking sends would deadlock.
    fn check_window(&self) -> Result<()> {
        Order::of(&meaning::kernel(self, Some(self.window()))?).map(drop)
    }
}

pub(crate) fn read(text: &Text) -> Result<ScheduleFile> {
    let algo = parse::algo(text)?;
    let (schedule, verdict, mut remarks) = meaning::kernel(&algo, None)?.import(algo.placements)?;
    if let Err(cycle) = algo.check_window() {
        let window = algo.window();
        remarks.push(format!(
            "Unisono's sends never block, but in MSCCL, where a connection holds {window} \
             messages, there would be a {cycle}"
        ));
    }
    let protocol = match algo.proto {
        Proto::Simple if algo.takes_any_proto => None,
        Proto::Simple => Some(Protocol::Bulk),
        Proto::Ll => Some(Protocol::Packets),
        // It serves small and large calls alike, as none of ours does.
        Proto::Ll128 => None,
    };
    let Algo { name, placements, bytes, .. } = algo;
    Ok(ScheduleFile { name, schedule, verdict, bytes, placements, protocol, remarks })
}

/// The text, and the first limit of MSCCL's runtime that it is past.
pub(crate) fn write(file: &ScheduleFile) -> Result<(String, Option<String>)> {
    let algo = export::algo(file).map_err(refusal)?;
    Ok((print::xml(&algo).map_err(refusal)?, print::check_limits(&algo).err()))
}

pub(crate) fn refusal(why: String) -> Error {
    Error::unsupported(format!("MSCCL cannot run this schedule: {why}"))
}
