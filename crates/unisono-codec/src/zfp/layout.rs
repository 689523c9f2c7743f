//! The parts of a block: zfp's stream, and then a bit for each quad that marks it as not finite.
//!
//! Both start at the lowest bit of a byte, and are filled with zeros to whole 32-bit words. So 32
//! quads, a warp's share, are whole words of each at any rate.

use unisono_types::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) quad_bits: usize,
    pub(super) quads: usize,
}

impl Layout {
    pub(super) fn len(self) -> usize {
        bytes_for(self.stream_bits()) + bytes_for(self.quads)
    }

    /// Room for the stream and for the marks.
    pub(super) fn split_mut(self, bytes: &mut [u8]) -> (&mut [u8], &mut [u8]) {
        bytes[..self.len()].split_at_mut(bytes_for(self.stream_bits()))
    }

    /// The stream and the marks, if `bytes` can be a block.
    pub(super) fn split(self, bytes: &[u8]) -> Result<(&[u8], &[u8])> {
        if bytes.len() != self.len() {
            let message = format!("a block has {} bytes instead of {}", bytes.len(), self.len());
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        let (stream, marks) = bytes.split_at(bytes_for(self.stream_bits()));
        if !(ends_after(stream, self.stream_bits()) && ends_after(marks, self.quads)) {
            return Err(Error::new(ErrorKind::Mismatch, "a block goes on after its last value"));
        }
        Ok((stream, marks))
    }

    fn stream_bits(self) -> usize {
        self.quads * self.quad_bits
    }
}

pub(super) fn bit(bytes: &[u8], index: usize) -> bool {
    bytes[index / 8] >> (index % 8) & 1 != 0
}

/// The bit must be clear.
pub(super) fn set_bit(bytes: &mut [u8], index: usize, bit: bool) {
    bytes[index / 8] |= u8::from(bit) << (index % 8);
}

fn bytes_for(bits: usize) -> usize {
    bits.div_ceil(32) * 4
}

fn ends_after(bytes: &[u8], bits: usize) -> bool {
    !(bits..8 * bytes.len()).any(|index| bit(bytes, index))
}
