//! What the proxy and the mover kernel share. `abi.cuh` mirrors the structures, and gets the
//! constants from here.
//!
//! A command is a [`Header`], a word for each source and a word for each target. Every word of the
//! ring has a bit that flips with each lap, so the read that finds a command also fetches it.
//!
//! A transcoding has the words of its job in place of sources.

use bytemuck::{Pod, Zeroable};

use crate::kernel::abi::{self, declare_constants};

/// The widest access of a thread, in bytes.
pub(super) const VECTOR_BYTES: usize = 16;
/// The word of pinned memory where a kernel reports a damaged frame, beside [`COMPLETED_AT`].
pub(super) const DAMAGE_AT: usize = COMPLETED_AT + 1;

declare_constants! {
    BLOCKS_PER_MULTIPROCESSOR: usize = abi::BLOCKS_PER_MULTIPROCESSOR;

    /// The most sources of a move, and the most targets.
    pub MAX_MOVE_OPERANDS: usize = 4096;
    pub(super) HEADER_WORDS: usize = size_of::<Header>() / 8;
    pub(super) MAX_COMMAND_WORDS: usize = HEADER_WORDS + 2 * MAX_MOVE_OPERANDS;

    /// The word of pinned memory where a kernel announces its request, and the proxy leaves 0.
    pub(super) REQUEST_AT: usize = 0;
    /// The word with the position in the ring up to which all commands are complete.
    pub(super) COMPLETED_AT: usize = 16;
    /// The ring's first word. All three are on cache lines of their own.
    pub(super) RING_AT: usize = 32;
    pub(super) RING_WORDS: usize = (MAX_COMMAND_WORDS + HEADER_WORDS).next_power_of_two();

    /// Set in the words of even laps, so that zeroed memory holds no command.
    pub(super) LAP_BIT: u32 = 63;
    /// An operand's flags, above its address.
    pub(super) WIDE_BIT: u32 = 62;
    pub(super) SCALED_BIT: u32 = 61;

    /// Kinds of command. A fold's is its element type.
    pub(super) KIND_TRANSCODE: u8 = 252;
    pub(super) KIND_COPY_FRAME: u8 = 253;
    pub(super) KIND_COPY: u8 = 254;
    pub(super) KIND_FINISH: u8 = 255;

    /// The device memory that the blocks share: counters, which start at 0, and then a command.
    pub(super) CREW_BYTES: usize =
        CREW_COUNTER_BYTES + (8 * MAX_COMMAND_WORDS).next_multiple_of(CREW_COUNTER_BYTES);
    pub(super) CREW_COUNTER_BYTES: usize = 128;
    ARGUMENTS_BYTES: usize = size_of::<Arguments>();
}

/// The start of a command. It leaves the top bit of each word free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub kind: u8,
    pub operator: u8,
    pub sources: u16,
    pub targets: u16,
    /// Elements in a piece, which one thread handles: a vector of the widest operand.
    pub piece: u8,
    /// How many elements the first piece lacks, so that the others are aligned in the first target.
    pub skew: u8,
    /// Elements in each operand. A copy's are bytes, and a transcoding's are blocks.
    pub len: u64,
    /// What the result is divided by: 1 unless it completes an average.
    pub divisor: u64,
    /// The lower and upper half of the scalar of a pre-multiplied sum. Bit 32 of the upper is set
    /// if they make its address.
    pub scalar: [u64; 2],
}

/// The kernel's one parameter. Nothing in it counts, so a graph can replay it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Arguments {
    /// The address of the pinned memory.
    pub pinned: u64,
    /// The address of the device memory.
    pub crew: u64,
    /// The address of the 32-bit word that is set once the communicator has failed.
    pub failed: u64,
    /// What to announce.
    pub request: u64,
}
