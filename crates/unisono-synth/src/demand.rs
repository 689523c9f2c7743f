//! The chunks that a collective moves.

use unisono_schedule::{
    Buffer, Chunk, Geometry, MOST_SIMULATED_BYTES, Segments, check_call, smallest_simulated_chunk,
};
use unisono_types::{Collective, DataType, Error, Rank, Result};

/// The collectives that can be synthesized.
pub const COLLECTIVES: [Collective; 6] = {
    use Collective::*;
    [AllGather, ReduceScatter, AllReduce, AllToAll, Broadcast, Reduce]
};

/// Every collective but all-to-all is a tree for each chunk, which a reduction climbs to its root.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) collective: Collective,
    pub(crate) ranks: usize,
    pub(crate) root: Rank,
    /// Of the larger buffer.
    pub(crate) bytes: u64,
    pub(crate) data_type: DataType,
    pub(crate) rounds_partial_sums: bool,
}

impl Demand {
    /// A schedule's messages grow with the square of its ranks.
    const MOST_RANKS: usize = 1024;

    pub(crate) fn check(&self) -> Result<()> {
        let Self { collective, ranks, root, bytes, data_type, .. } = *self;
        let least = (self.segments() * data_type.size()) as u64;
        let fault = if !COLLECTIVES.contains(&collective) {
            let all = COLLECTIVES.map(Collective::name).join(", ");
            format!("{collective} cannot be synthesized; choose from {all}")
        } else if !(2..=Self::MOST_RANKS).contains(&ranks) {
            format!("synthesis takes 2 to {} ranks, but the topology has {ranks}", Self::MOST_RANKS)
        } else if let Err(fault) = check_call(collective, ranks, root) {
            fault
        } else if !(least..=MOST_SIMULATED_BYTES).contains(&bytes) {
            format!(
                "the size is that of the whole buffer, which for {collective} of {data_type} on \
                 {ranks} ranks is from {least} bytes to {} TiB, not {bytes}",
                MOST_SIMULATED_BYTES >> 40
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid_argument(fault))
    }

    pub(crate) fn is_exchange(&self) -> bool {
        self.collective == Collective::AllToAll
    }

    /// The ranks at which trees start.
    pub(crate) fn roots(&self) -> std::ops::Range<Rank> {
        if self.collective.has_root() { self.root..self.root + 1 } else { 0..self.ranks }
    }

    /// In the larger buffer.
    fn segments(&self) -> usize {
        self.collective.segments(self.ranks)
    }

    fn segment_len(&self) -> usize {
        (self.bytes / self.segments() as u64) as usize / self.data_type.size()
    }

    /// Of the larger buffer, rounded down to equal segments of whole elements.
    pub(crate) fn moved_bytes(&self) -> u64 {
        (self.segment_len() * self.segments() * self.data_type.size()) as u64
    }

    /// The mean size of a chunk, if each root has so many `pieces`.
    pub(crate) fn chunk_bytes(&self, pieces: usize) -> f64 {
        self.moved_bytes() as f64 / (self.roots().len() * pieces) as f64
    }

    /// The chunks in a segment of the schedule.
    pub(crate) fn schedule_pieces(&self, pieces: usize) -> usize {
        pieces * self.roots().len() / self.segments()
    }

    /// The elements in a piece of `root`.
    pub(crate) fn chunk_len(&self, root: Rank, piece: usize, pieces: usize) -> usize {
        let segments = Segments::Uniform(self.segment_len());
        let geometry =
            Geometry { input: segments, output: segments, pieces: self.schedule_pieces(pieces) };
        let index = (root - self.roots().start) * pieces + piece;
        geometry.span(Chunk { buffer: Buffer::Input, index }).len
    }

    /// The least number of messages.
    pub(crate) fn messages(&self, pieces: usize) -> usize {
        let passes = if self.collective == Collective::AllReduce { 2 } else { 1 };
        passes * self.roots().len() * (self.ranks - 1) * pieces
    }

    /// The most pieces that the cost model allows.
    pub(crate) fn allowed_pieces(&self) -> usize {
        let smallest = self.data_type.size().max(smallest_simulated_chunk(self.bytes) as usize);
        (self.chunk_bytes(1) as usize / smallest).max(1)
    }

    /// The most that are worth having. Messages cost nothing in the model, but do on a machine.
    pub(crate) fn useful_pieces(&self) -> usize {
        const FEW: usize = 6;
        const WORTH_A_MESSAGE: usize = 16 << 10;
        let bytes = self.chunk_bytes(1) as usize;
        let few = (bytes / (Geometry::GRAIN * self.data_type.size())).min(FEW);
        (bytes / WORTH_A_MESSAGE).max(few).clamp(1, self.allowed_pieces())
    }
}
