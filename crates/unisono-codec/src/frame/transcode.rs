//! Decodes, reduces and encodes in one pass: a block at a time, while it is in the cache.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use half::{bf16, f16};
use unisono_compute::{Reducer, Simd, Source, StandardFloatMode, Target};
use unisono_types::{DataType, Error, Result};

use super::block::{Block, guarded};
use super::operands::{Input, Output, Scratch, cached, memory_of, plain};
use super::{Format, HEAD_BYTES, pair};
use crate::{BLOCK_LEN, Values, ValuesMut};

/// A sum from left to right, in `f32`, of which some parts are frames.
///
/// What goes into a frame is first rounded to the frame's element type, and so overflows if that
/// would. What comes out of one alone stays finite in that type if it was. If a frame is written, the
/// targets get what it decodes to.
pub struct Transcoding<'a> {
    /// The call's element type.
    pub data_type: DataType,
    /// For that type, and a sum, an average or a pre-multiplied sum.
    pub reducer: &'a Reducer,
    /// The instructions to use.
    pub simd: Simd,
    /// At least one.
    pub inputs: &'a [Input<'a>],
    /// The frame to write.
    pub output: Option<Output<'a>>,
    /// The elements to write.
    pub targets: &'a [Target],
    /// The scalar of a pre-multiplied sum.
    pub scalar_bits: u64,
    /// Whether an average is divided here.
    pub completes: bool,
    /// Goes into every check, so that a frame is refused where the codec's memory is of another age.
    pub salt: u32,
}

/// Where the current value of a block is.
#[derive(Clone, Copy)]
struct Held {
    source: Source,
    /// It has been through arithmetic, so a NaN in it is still to be made the canonical one.
    is_sum: bool,
}

/// A frame that is decoded without the scratch.
#[derive(Clone, Copy)]
struct Straight<'a> {
    format: &'a Format,
    frame: *const u8,
    memory: *mut f32,
    target: Target,
}

impl Transcoding<'_> {
    /// Returns the length of the frame that it has written. An error says which input is at fault,
    /// if one is.
    ///
    /// # Safety
    /// Each operand must hold `count` values: a frame [`Format::bytes`], and a memory
    /// [`Format::memory_words`] for each. What is written overlaps nothing, except that a target may
    /// be exactly a raw input of the same width.
    pub unsafe fn run(
        &self,
        count: usize,
        scratch: &mut Scratch,
    ) -> Result<usize, (Option<usize>, Error)> {
        let _mode = StandardFloatMode::enter();
        // SAFETY: the caller's contract.
        unsafe { self.check_frames(count) }?;
        let mut end = self.output.map_or(0, |output| output.format.directory_bytes(count));
        // SAFETY: the caller's contract.
        let frame = self.output.map_or(&mut [][..], |it| unsafe {
            from_raw_parts_mut(it.address, it.format.bytes(count))
        });
        frame[..end].fill(0);
        let blocks = count.div_ceil(BLOCK_LEN);
        if let Some(straight) = self.straight_decoding() {
            let decode = |index| {
                let block = Block { index, count, salt: self.salt, simd: self.simd };
                // SAFETY: the caller's contract.
                unsafe { self.decode_into(straight, block) }
            };
            return (0..blocks).try_for_each(decode).map(|()| end).map_err(|it| (Some(0), it));
        }
        for index in 0..blocks {
            let block = Block { index, count, salt: self.salt, simd: self.simd };
            // SAFETY: the caller's contract.
            unsafe {
                let mut held = None;
                for (position, input) in self.inputs.iter().enumerate() {
                    let added = self.add(block, held, input, scratch);
                    held = Some(added.map_err(|error| (Some(position), error))?);
                }
                let held = held.expect("there is an input");
                self.deliver(block, held, (frame, &mut end), scratch).map_err(|it| (None, it))?;
            }
        }
        if self.output.is_some_and(|output| output.format.varies) {
            frame[..HEAD_BYTES].copy_from_slice(&pair([end, blocks]));
        }
        Ok(end)
    }

    /// What concerns a frame as a whole. Nothing is read of one that has no values.
    ///
    /// # Safety
    /// As for [`Self::run`].
    unsafe fn check_frames(&self, count: usize) -> Result<(), (Option<usize>, Error)> {
        for (position, input) in self.inputs.iter().enumerate() {
            match *input {
                Input::Frame(format, frame, _) if format.varies && count > 0 => {
                    // SAFETY: the contract of `run`.
                    let room = unsafe { from_raw_parts(frame, format.bytes(count)) };
                    format.check_directory(room, count).map_err(|error| (Some(position), error))?;
                }
                _ => {}
            }
        }
        self.output.map_or(Ok(()), |it| it.format.check_reach(count)).map_err(|error| (None, error))
    }

    /// The only input and target, if the codec itself gives the target's elements. It then writes
    /// them there, so that waiting for memory overlaps its work.
    fn straight_decoding(&self) -> Option<Straight<'_>> {
        let (&[Input::Frame(format, frame, memory)], &[target]) = (self.inputs, self.targets)
        else {
            return None;
        };
        let is_plain = self.output.is_none() && !self.completes;
        let fits = [format.data_type, self.type_of(target.wide)] == [format.coded_type; 2]
            && target.address.addr().is_multiple_of(format.coded_type.size());
        (is_plain && fits).then_some(Straight { format, frame, memory, target })
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn decode_into(&self, straight: Straight<'_>, block: Block) -> Result<()> {
        let Straight { format, frame, memory, target } = straight;
        // SAFETY: the contract of `run`, and the target is aligned for the codec's type.
        unsafe {
            let bytes = checked_bytes(format, frame, block)?;
            let address = target.address.add(self.offset(block, target.wide));
            let values = ValuesMut::at(address, format.coded_type, block.len());
            guarded(format, |codec| codec.decode(bytes, memory_of(format, memory, block), values))
        }
    }

    /// # Safety
    /// As for [`Self::run`], and what is held is a whole block.
    unsafe fn add(
        &self,
        block: Block,
        held: Option<Held>,
        input: &Input<'_>,
        scratch: &mut Scratch,
    ) -> Result<Held> {
        let (len, sums) = (block.len(), scratch.sums.as_mut_ptr().cast::<u8>());
        // SAFETY: the contract of `run`, and the scratch holds a block.
        unsafe {
            let sum_of = |sources: &[Source]| {
                self.reducer.fold(sources, &[cached(sums, true)], len, self.scalar_bits, false);
                Held { source: plain(sums, true), is_sum: true }
            };
            let next = match *input {
                Input::Raw(source) => Source {
                    address: source.address.add(self.offset(block, source.wide)),
                    ..source
                },
                Input::Frame(format, frame, memory) => {
                    let bytes = checked_bytes(format, frame, block)?;
                    let memory = memory_of(format, memory, block);
                    // A narrow value may be held where the next would be decoded.
                    let total =
                        held.map(
                            |it| if it.source.address == sums { it } else { sum_of(&[it.source]) },
                        );
                    match (total, format.coded_type) {
                        (Some(total), DataType::F32) => {
                            let sums = from_raw_parts_mut(sums.cast(), len);
                            guarded(format, |codec| codec.decode_and_add(bytes, memory, sums))?;
                            return Ok(Held { is_sum: true, ..total });
                        }
                        (Some(total), _) => {
                            let next = self.decode(format, bytes, memory, len, scratch)?;
                            return Ok(sum_of(&[total.source, next]));
                        }
                        (None, _) if self.inputs.len() == 1 => {
                            self.decode_alone(format, bytes, memory, block, scratch)?
                        }
                        (None, _) => self.decode(format, bytes, memory, len, scratch)?,
                    }
                }
            };
            Ok(held.map_or(Held { source: next, is_sum: false }, |it| sum_of(&[it.source, next])))
        }
    }

    /// # Safety
    /// As for [`Self::run`], and what is held is a whole block.
    unsafe fn deliver(
        &self,
        block: Block,
        Held { mut source, is_sum }: Held,
        (frame, end): (&mut [u8], &mut usize),
        scratch: &mut Scratch,
    ) -> Result<()> {
        let len = block.len();
        let mut is_folded = is_sum || source.scaled || self.completes;
        let mut completes = self.completes;
        // SAFETY: the contract of `run`, and the scratch holds a block.
        unsafe {
            if let Some(Output { format, memory, .. }) = self.output {
                for data_type in [format.data_type, format.coded_type] {
                    let is_aligned = source.address.addr().is_multiple_of(data_type.size());
                    if is_folded || !is_aligned || self.type_of(source.wide) != data_type {
                        let to = scratch.room_for(data_type);
                        self.write(source, to, len, is_folded, completes);
                        (source, is_folded, completes) = (plain(to.address, to.wide), false, false);
                    }
                }
                let values = Values::at(source.address, format.coded_type, len);
                let memory = memory_of(format, memory, block);
                let bytes = block.write(format, (values, memory), frame, end)?;
                let is_changed = !self.targets.is_empty() && !format.configured.codec.is_lossless();
                if is_changed || !memory.is_empty() {
                    source = self.decode_alone(format, bytes, memory, block, scratch)?;
                }
            }
            // A target may be the source, which must not be scaled or divided a second time.
            if (source.scaled || completes) && self.targets.len() > 1 {
                let to = scratch.room_for(DataType::F32);
                self.write(source, to, len, is_folded, completes);
                (source, is_folded, completes) = (plain(to.address, to.wide), false, false);
            }
            for &target in self.targets {
                let address = target.address.add(self.offset(block, target.wide));
                self.write(source, Target { address, ..target }, len, is_folded, completes);
            }
        }
        Ok(())
    }

    /// Copies if it can, which keeps the bits of a NaN.
    ///
    /// # Safety
    /// Both have `len` values, and are the same memory or do not overlap.
    unsafe fn write(&self, from: Source, to: Target, len: usize, is_folded: bool, completes: bool) {
        let data_type = self.type_of(from.wide);
        // SAFETY: the caller's contract.
        unsafe {
            if is_folded || data_type != self.type_of(to.wide) {
                self.reducer.fold(&[from], &[to], len, self.scalar_bits, completes);
            } else if from.address != to.address {
                unisono_compute::copy(self.simd, from.address, &[to], len * data_type.size());
            }
        }
    }

    /// Decodes into the scratch.
    ///
    /// # Safety
    /// It is for at most a block, and the part of the scratch for its type is free.
    unsafe fn decode(
        &self,
        format: &Format,
        bytes: &[u8],
        memory: &mut [f32],
        len: usize,
        scratch: &mut Scratch,
    ) -> Result<Source> {
        let Target { address, wide, .. } = scratch.room_for(format.coded_type);
        // SAFETY: the scratch holds a block, and nothing that is still needed is in that part.
        let values = unsafe { ValuesMut::at(address, format.coded_type, len) };
        guarded(format, |codec| codec.decode(bytes, memory, values))?;
        Ok(plain(address, wide))
    }

    /// For a value that is no part of a sum, whose error must not carry it out of its type's range.
    ///
    /// # Safety
    /// It is for at most a block, and the part of the scratch for its type is free.
    unsafe fn decode_alone(
        &self,
        format: &Format,
        bytes: &[u8],
        memory: &mut [f32],
        block: Block,
        scratch: &mut Scratch,
    ) -> Result<Source> {
        // SAFETY: the caller's contract.
        let source = unsafe { self.decode(format, bytes, memory, block.len(), scratch)? };
        if format.coded_type != format.data_type {
            let is_half = format.data_type == DataType::F16;
            let limit = if is_half { f16::MAX.to_f32() } else { bf16::MAX.to_f32() };
            keep_finite(self.simd, &mut scratch.sums[..block.len()], limit);
        }
        Ok(source)
    }

    fn type_of(&self, wide: bool) -> DataType {
        if wide { DataType::F32 } else { self.data_type }
    }

    fn offset(&self, block: Block, wide: bool) -> usize {
        block.first() * self.type_of(wide).size()
    }
}

/// What an input's `frame`, which has room for [`Format::bytes`], holds of `block`.
///
/// # Safety
/// That room must stay as it is for `'a`.
unsafe fn checked_bytes<'a>(format: &Format, frame: *const u8, block: Block) -> Result<&'a [u8]> {
    // SAFETY: the caller's contract.
    let room = unsafe { from_raw_parts(frame, format.bytes(block.count)) };
    block.read(format, format.stated(room, block.count)?)
}

unisono_compute::vectorised! {
    fn keep_finite(values: &mut [f32], limit: f32) -> () {
        for value in values {
            let is_over = value.abs() > limit && value.abs() < f32::INFINITY;
            *value = if is_over { limit.copysign(*value) } else { *value };
        }
    }
}
