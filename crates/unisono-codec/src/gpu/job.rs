//! A [`Transcoding`](crate::Transcoding) for a GPU, and the words that a kernel gets it in.
//! `job.cuh` mirrors the structures.

use bytemuck::{Pod, Zeroable, cast};
use unisono_types::{DataType, Operator};

use super::Coders;
use crate::{BLOCK_LEN, Format};

/// The most inputs and targets that a [`Job`] has together.
pub const MAX_OPERANDS: usize = 2000;

/// Elements as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Elements {
    /// The device address of the first, at any alignment.
    pub address: u64,
    /// Whether they are stored in the accumulator type rather than the element type.
    pub wide: bool,
    /// Whether a pre-multiplied sum multiplies them by the scalar. A target's is ignored.
    pub scaled: bool,
}

/// A frame that a GPU can reach.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Its format, which is for the job's element type or for `f32`.
    pub format: &'a Format,
    /// The device address of room for [`Format::bytes`]: a multiple of 16.
    pub address: u64,
    /// The codec's memory, on the GPU: a multiple of 16. Ignored if it has none.
    pub memory: u64,
}

/// Something that is read.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// Elements as they are.
    Raw(Elements),
    /// A frame.
    Frame(Frame<'a>),
}

/// Does what [`Transcoding::run`](crate::Transcoding::run) does, with the same bits. Only the order
/// of the blocks in a frame of varying length may differ.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    /// The call's element type.
    pub data_type: DataType,
    /// A sum, an average or a pre-multiplied sum. With one input, any.
    pub operator: Operator,
    /// What an average is divided by.
    pub ranks: usize,
    /// The bits of the scalar of a pre-multiplied sum.
    pub scalar: u64,
    /// Whether `scalar` is instead where those bits are.
    pub is_scalar_address: bool,
    /// Whether an average is divided here.
    pub completes: bool,
    /// Goes into every check.
    pub salt: u32,
    /// Comes back in a [`Damage`](super::Damage), to tell which job that is about.
    pub tag: u16,
    /// Values in each operand.
    pub len: usize,
    /// At least one.
    pub inputs: &'a [Input<'a>],
    /// The frame to write.
    pub output: Option<Frame<'a>>,
    /// The elements to write.
    pub targets: &'a [Elements],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    len: u64,
    scalar: u64,
    salt: u32,
    tag: u16,
    /// 0 for `f32`, 1 for `f16` and 2 for `bf16`.
    element_type: u8,
    flags: u8,
    /// 1 unless it completes an average.
    divisor: u32,
    inputs: u16,
    targets: u16,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Operand {
    address: u64,
    memory: u64,
    seed: u32,
    /// The codec's length, or its greatest, for a whole block and for the last one.
    whole_len: u32,
    last_len: u32,
    memory_words: u16,
    /// Its place in [`Coders`].
    coder: u8,
    flags: u8,
}

/// The words of a [`Head`], and of an [`Operand`].
const PART_WORDS: usize = 4;

impl<'a> Job<'a> {
    /// One that turns `input` into `output` and `targets`, with no arithmetic and no salt.
    pub fn plain(
        data_type: DataType,
        len: usize,
        input: &'a Input<'a>,
        output: Option<Frame<'a>>,
        targets: &'a [Elements],
    ) -> Self {
        Self {
            data_type,
            operator: Operator::Sum,
            ranks: 1,
            scalar: 0,
            is_scalar_address: false,
            completes: false,
            salt: 0,
            tag: 0,
            len,
            inputs: std::slice::from_ref(input),
            output,
            targets,
        }
    }

    /// How many words [`Self::for_each_word`] gives.
    ///
    /// # Panics
    /// With no input, or more than [`MAX_OPERANDS`].
    pub fn words(&self) -> usize {
        let operands = self.inputs.len() + self.targets.len();
        assert!(!self.inputs.is_empty(), "a transcoding needs an input");
        assert!(
            operands <= MAX_OPERANDS,
            "a transcoding takes at most {MAX_OPERANDS} inputs and targets, not {operands}"
        );
        PART_WORDS * (1 + operands + usize::from(self.output.is_some()))
    }

    /// Describes it to a kernel that is compiled for `coders`. Each word's top bit is 0.
    ///
    /// # Panics
    /// If it breaks a rule that its fields state, or has a format that `coders` lacks.
    pub fn for_each_word(&self, coders: &Coders, take: impl FnMut(u64)) {
        let inputs = self.inputs.iter().map(|input| match input {
            Input::Raw(elements) => self.raw(elements),
            Input::Frame(frame) => self.frame(frame, coders),
        });
        let output = self.output.iter().map(|frame| self.frame(frame, coders));
        let operands = inputs.chain(output).chain(self.targets.iter().map(|it| self.raw(it)));
        let head: [u64; PART_WORDS] = cast(self.head());
        head.into_iter().chain(operands.flat_map(cast::<_, [u64; PART_WORDS]>)).for_each(take);
    }

    fn head(&self) -> Head {
        let Self { data_type, operator, ranks, completes, is_scalar_address, .. } = *self;
        let types = [DataType::F32, DataType::F16, DataType::Bf16];
        let element_type = types.iter().position(|&it| it == data_type);
        let adds = matches!(operator, Operator::Sum | Operator::Avg | Operator::PreMulSum);
        assert!(adds || self.inputs.len() == 1, "frames cannot be reduced by `{operator}`");
        assert!((1..=u32::MAX as usize).contains(&ranks), "cannot reduce {ranks} ranks");
        let scales = operator == Operator::PreMulSum;
        Head {
            len: self.len as u64,
            scalar: if scales && is_scalar_address {
                self.scalar
            } else {
                self.scalar & 0xffff_ffff
            },
            salt: self.salt,
            tag: self.tag,
            element_type: element_type.expect("frames hold f32, f16 or bf16") as u8,
            flags: flags([self.output.is_some(), completes, scales, is_scalar_address]),
            divisor: if completes && operator == Operator::Avg { ranks as u32 } else { 1 },
            inputs: self.inputs.len() as u16,
            targets: self.targets.len() as u16,
        }
    }

    fn raw(&self, &Elements { address, wide, scaled }: &Elements) -> Operand {
        let wide = wide || self.data_type == DataType::F32;
        Operand { address, flags: flags([false, wide, scaled]), ..Operand::default() }
    }

    fn frame(&self, &Frame { format, address, memory }: &Frame<'_>, coders: &Coders) -> Operand {
        let (data_type, len) = (format.data_type, self.len);
        let memory = if format.memory_words == 0 { 0 } else { memory };
        assert!((address | memory).is_multiple_of(16), "a frame or its memory is misaligned");
        assert!([DataType::F32, self.data_type].contains(&data_type), "a frame is of {data_type}");
        assert!(fits_frame(format, len), "{len} values are too many for one frame");
        Operand {
            address,
            memory,
            seed: format.seed,
            whole_len: format.encoded_len(BLOCK_LEN) as u32,
            last_len: format.encoded_len((len + BLOCK_LEN - 1) % BLOCK_LEN + 1) as u32,
            memory_words: format.memory_words as u16,
            coder: coders.position(format).expect("the kernel is compiled for the format") as u8,
            flags: frame_flags(format),
        }
    }
}

/// Whether a frame can hold so many values. One of varying length has offsets of 32 bits.
pub fn fits_frame(format: &Format, len: usize) -> bool {
    len.div_ceil(BLOCK_LEN) <= 1 << 24
        && (!format.varies || u32::try_from(format.bytes(len)).is_ok())
}

pub(super) fn frame_flags(format: &Format) -> u8 {
    let is_lossy = !format.configured.codec.is_lossless();
    flags([true, format.data_type == DataType::F32, false, format.varies, is_lossy])
}

/// The first is the lowest bit.
fn flags<const N: usize>(each: [bool; N]) -> u8 {
    each.into_iter().rfold(0, |flags, flag| flags << 1 | u8::from(flag))
}
