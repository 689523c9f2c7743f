//! What a [`Transcoding`](super::Transcoding) reads, writes and works in.

use std::slice::from_raw_parts_mut;

use unisono_compute::{Source, Target};
use unisono_types::DataType;

use super::Format;
use super::block::Block;
use crate::BLOCK_LEN;

/// Something that is read.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// Elements as they are.
    Raw(Source),
    /// A frame at a multiple of 16, and the memory of the codec that reads it.
    Frame(&'a Format, *const u8, *mut f32),
}

/// The frame that is written.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    /// Its format.
    pub format: &'a Format,
    /// Room for [`Format::bytes`], at a multiple of 16.
    pub address: *mut u8,
    /// The memory of the codec that writes it.
    pub memory: *mut f32,
}

/// Room for one block.
#[repr(C, align(64))]
pub struct Scratch {
    pub(super) sums: [f32; BLOCK_LEN],
    narrow: [u16; BLOCK_LEN],
}

impl Scratch {
    /// It is too large for some threads' stacks.
    pub fn boxed() -> Box<Self> {
        Box::new(Self { sums: [0.0; BLOCK_LEN], narrow: [0; BLOCK_LEN] })
    }

    pub(super) fn room_for(&mut self, data_type: DataType) -> Target {
        match data_type {
            DataType::F32 => cached(self.sums.as_mut_ptr().cast(), true),
            _ => cached(self.narrow.as_mut_ptr().cast(), false),
        }
    }
}

/// # Safety
/// `memory` is the codec's for all of the frame that has `block`.
pub(super) unsafe fn memory_of<'a>(
    format: &Format,
    memory: *mut f32,
    block: Block,
) -> &'a mut [f32] {
    match format.memory_words {
        0 => &mut [],
        // SAFETY: the caller's contract.
        words => unsafe {
            from_raw_parts_mut(memory.add(block.first() * words), block.len() * words)
        },
    }
}

pub(super) fn plain(address: *const u8, wide: bool) -> Source {
    Source { address, wide, scaled: false }
}

pub(super) fn cached(address: *mut u8, wide: bool) -> Target {
    Target { address, wide, streaming: false }
}
