//! A Program bound to one call's counts, so that running it takes little more than additions.
//!
//! Packets are unpacked on arrival and packed on departure, so moves see nothing but memory.

use unisono_types::Rank;

use super::delivery::Delivery;
use super::frames::{FrameMessage, Transcode};
use super::relay::RelayAction;

/// The places that operands are relative to. Each inbound message's address follows them.
pub(super) mod base {
    /// This round's tiles of the caller's buffers, in the order of `Buffer`.
    pub(in crate::host) const BUFFERS: [usize; 2] = [0, 1];
    /// This round's staging area.
    pub(in crate::host) const AREA: usize = 2;
    /// Private room for packets on their way into or out of a fold.
    pub(in crate::host) const LANDING: usize = 3;
    /// The same room, for messages between hosts that may stay in GPU memory instead.
    pub(in crate::host) const TILES: usize = 4;
    pub(in crate::host) const FIRST_BORROWED: usize = 5;
}

pub(super) const CACHE_LINE: usize = 64;

/// Where a tile is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct At {
    pub(super) base: usize,
    pub(super) offset: usize,
}

/// How a target is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Written {
    Cached,
    Streamed,
    /// In the track's current style of staging.
    ForPeers,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub(super) at: At,
    pub(super) wide: bool,
    pub(super) scaled: bool,
    pub(super) written: Written,
}

/// One end of a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope {
    /// Its link or port.
    pub(super) link: usize,
    /// The count in its fingerprint.
    pub(super) count: u64,
    /// Where its data comes from or goes. For an awaited address, the base that it sets.
    pub(super) at: At,
    /// Bytes in each element of its packets.
    pub(super) width: usize,
}

#[derive(Debug)]
pub(super) struct BoundMove {
    pub(super) sources: Vec<Operand>,
    pub(super) targets: Vec<Operand>,
    pub(super) completes: bool,
    pub(super) is_copy: bool,
    /// It is the first of its round to write for peers, and so the one to time.
    pub(super) is_gauge: bool,
    /// How it writes to peers' offers, if it is the move that fills them.
    pub(super) fills: Option<Written>,
    /// Each port that then sends a target in [`base::TILES`].
    pub(super) tile_ports: Vec<(At, usize)>,
}

#[derive(Debug)]
pub(super) enum Action {
    SendPackets(Envelope),
    ReceivePackets(Envelope),
    /// Lets the peer write there, if the place is fit for that.
    Offer(Envelope),
    SendAddress(Envelope),
    ReceiveAddress(Envelope),
    /// Starts to fetch the next message on each of these links, which has so many bytes.
    FetchAhead(Vec<(usize, usize)>),
    SendOnPort(Envelope),
    ReceiveOnPort(Envelope),
    Move(BoundMove),
    Relay(RelayAction),
    Transcode(Transcode),
    /// Asks how a GPU's transcoding went, whose sources had these senders.
    Inspect(Vec<Option<Rank>>),
    Frame(FrameMessage),
}

/// An action, on a chunk of `len` elements.
#[derive(Debug)]
pub(super) struct Op {
    pub(super) len: usize,
    /// How many elements its tile is behind that of the first stage.
    pub(super) lag: usize,
    pub(super) action: Action,
}

/// A Program for one shape of call. Peers are numbered as the track numbers its links and ports.
pub(super) struct Binding {
    pub(super) ops: Vec<Op>,
    pub(super) widths: [usize; 2],
    pub(super) tile: usize,
    /// The length of the longest chunk.
    pub(super) longest: usize,
    /// Rounds go on until their first stage has come this far.
    pub(super) end: usize,
    pub(super) bases: usize,
    pub(super) landing_bytes: usize,
    /// What its codecs keep between calls.
    pub(super) memory_words: usize,
    pub(super) stages: bool,
    /// How much of the next round's staging area is claimed when a round ends.
    pub(super) claimed_bytes: usize,
    pub(super) delivery: Delivery,
    /// Each link that is sent on, with the most mailbox lines that a round takes.
    pub(super) receivers: Vec<(usize, u32)>,
    pub(super) senders: Vec<usize>,
    /// The links whose peers read the staging area.
    pub(super) area_readers: Vec<usize>,
    /// Links that nothing comes in on, and whether something goes out on each.
    pub(super) unheard: Vec<(usize, bool)>,
    /// Receivers and senders together.
    pub(super) peers: Vec<usize>,
    pub(super) flush: Vec<usize>,
    pub(super) ports: Vec<PortUse>,
}

/// What a call does with a port.
pub(super) struct PortUse {
    pub(super) index: usize,
    /// A round may begin with this many bytes unsent: as many as the peer is allowed to be behind.
    pub(super) most_unsent: usize,
    pub(super) receives: bool,
}
