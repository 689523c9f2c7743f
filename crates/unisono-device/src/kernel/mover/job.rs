//! A copy, a fold or a transcoding, and the command that it becomes.

use unisono_codec::BLOCK_LEN;
use unisono_codec::gpu::{Coders, Elements, Job};
use unisono_types::{DataType, Operator};

use super::abi::{
    Header, KIND_COPY, KIND_COPY_FRAME, KIND_TRANSCODE, MAX_MOVE_OPERANDS, SCALED_BIT,
    VECTOR_BYTES, WIDE_BIT,
};

/// A source or a target of a fold.
pub type MoveOperand = Elements;

/// Work for the mover kernel. All addresses are device addresses.
#[derive(Clone, Copy, Debug)]
pub enum MoveJob<'a> {
    /// Copies bytes to every target.
    Copy {
        /// The first byte to read.
        source: u64,
        /// The first byte of each copy.
        targets: &'a [u64],
        /// How many to copy.
        bytes: usize,
    },
    /// Does what [`unisono_compute::Reducer::fold`] does, with the same bits.
    Fold {
        /// The element type.
        data_type: DataType,
        /// The operator.
        operator: Operator,
        /// What an average is divided by.
        ranks: usize,
        /// The bits of the scalar of a pre-multiplied sum.
        scalar: u64,
        /// Whether `scalar` is instead where those bits are.
        is_scalar_address: bool,
        /// Whether this fold completes an average.
        completes: bool,
        /// Elements in each operand.
        len: usize,
        /// What is folded, from left to right.
        sources: &'a [MoveOperand],
        /// Where the result goes.
        targets: &'a [MoveOperand],
    },
    /// Copies as much of a frame of varying length as its head says that there is. It is not
    /// checked, so a damaged one stays damaged. This needs a [`CodingMover`](super::CodingMover).
    CopyFrame {
        /// The frame: a multiple of 16.
        source: u64,
        /// The first byte of each copy.
        targets: &'a [u64],
        /// The most that it can have, and so the room in each of them.
        bytes: usize,
    },
    /// Decodes, reduces and encodes. This needs a [`CodingMover`](super::CodingMover).
    Transcode(Job<'a>),
}

impl MoveJob<'_> {
    /// `None` if the job writes nothing.
    pub(super) fn header(&self) -> Option<Header> {
        let (header, leader, width) = match *self {
            Self::Transcode(job) => return transcoding_header(&job),
            Self::Copy { targets, bytes, .. } | Self::CopyFrame { targets, bytes, .. } => {
                let header = Header {
                    kind: if matches!(self, Self::Copy { .. }) {
                        KIND_COPY
                    } else {
                        KIND_COPY_FRAME
                    },
                    sources: 1,
                    targets: count(targets),
                    piece: VECTOR_BYTES as u8,
                    len: bytes as u64,
                    ..Header::default()
                };
                (header, *targets.first()?, 1)
            }
            Self::Fold {
                data_type,
                operator,
                ranks,
                scalar,
                is_scalar_address,
                completes,
                len,
                sources,
                targets,
            } => {
                assert!(
                    operator.accepts(data_type),
                    "operator `{operator}` cannot take {data_type}"
                );
                assert!((1..=u32::MAX as usize).contains(&ranks), "cannot reduce {ranks} ranks");
                let width = |wide| if wide { data_type.accumulator() } else { data_type }.size();
                let any_wide = sources.iter().chain(targets).any(|operand| operand.wide);
                let header = Header {
                    kind: data_type as u8,
                    operator: operator as u8,
                    sources: count(sources),
                    targets: count(targets),
                    piece: (VECTOR_BYTES / width(any_wide)) as u8,
                    skew: 0,
                    len: len as u64,
                    divisor: if completes && operator == Operator::Avg { ranks as u64 } else { 1 },
                    scalar: [
                        scalar & u64::from(u32::MAX),
                        u64::from(is_scalar_address) << 32 | scalar >> 32,
                    ],
                };
                let leader = targets.first()?;
                (header, leader.address, width(leader.wide))
            }
        };
        // Misaligned loads cost one more vector, but misaligned stores go in small parts.
        let skew = (leader / width as u64 % u64::from(header.piece)) as u8;
        (header.len != 0 && header.sources != 0).then_some(Header { skew, ..header })
    }

    /// Gives the word of each source and then of each target, with only the flags that have effect.
    pub(super) fn for_each_operand(&self, coders: Option<&Coders>, mut take: impl FnMut(u64)) {
        const NO_CODECS: &str = "frames need a mover that has codecs";
        match *self {
            Self::Transcode(job) => job.for_each_word(coders.expect(NO_CODECS), take),
            Self::CopyFrame { source, targets, bytes } => {
                assert!(coders.is_some(), "{NO_CODECS}");
                assert!(source.is_multiple_of(16), "a frame is misaligned");
                Self::Copy { source, targets, bytes }.for_each_operand(coders, take);
            }
            Self::Copy { source, targets, .. } => {
                take(source);
                targets.iter().copied().for_each(take);
            }
            Self::Fold { data_type, operator, sources, targets, .. } => {
                let has_wide = data_type.accumulator() != data_type;
                let scales = operator == Operator::PreMulSum;
                for &MoveOperand { address, wide, scaled } in sources.iter().chain(targets) {
                    let (wide, scaled) = (u64::from(wide && has_wide), u64::from(scaled && scales));
                    take(address | wide << WIDE_BIT | scaled << SCALED_BIT);
                }
            }
        }
    }
}

fn transcoding_header(job: &Job<'_>) -> Option<Header> {
    let (sources, len) = (job.words() as u16, job.len.div_ceil(BLOCK_LEN) as u64);
    // A frame of varying length has a head even if it has no values.
    let has_effect = len != 0 || job.output.is_some_and(|output| output.format.varies);
    has_effect.then_some(Header { kind: KIND_TRANSCODE, sources, len, ..Header::default() })
}

fn count<T>(operands: &[T]) -> u16 {
    let count = operands.len();
    assert!(
        count <= MAX_MOVE_OPERANDS,
        "a move takes at most {MAX_MOVE_OPERANDS} sources and as many targets, not {count}"
    );
    count as u16
}
