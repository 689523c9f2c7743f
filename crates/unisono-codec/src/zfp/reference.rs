//! The plain reference: a quad at a time, and a bit at a time.
//!
//! A *plane* is one digit of all four coefficients, and planes go from the highest down. Coefficients
//! up to the last that has had a 1 are *live*, and their digits are sent as they are. For the others
//! a *test* bit says whether any has a 1 in this plane. If so, their digits follow up to that 1, and
//! then the rest are tested. The last coefficient's 1 goes without saying. All this stops wherever
//! the quad's bits run out.

use std::ops::Range;

use super::layout::{bit, set_bit};
use super::transform::{EMPTY, Quad, padded};
use super::{HEAD_BITS, PLANES};

pub(super) fn encode(values: &[f32], quad_bits: usize, stream: &mut [u8], marks: &mut [u8]) {
    stream.fill(0);
    marks.fill(0);
    for (index, values) in values.chunks(4).enumerate() {
        let (quad, is_finite) = Quad::new(padded(values));
        set_bit(marks, index, !is_finite);
        write_quad(quad, stream, index * quad_bits..(index + 1) * quad_bits);
    }
}

pub(super) fn decode(
    stream: &[u8],
    marks: &[u8],
    quad_bits: usize,
    adds: bool,
    values: &mut [f32],
) {
    for (index, values) in values.chunks_mut(4).enumerate() {
        let quad = read_quad(stream, index * quad_bits..(index + 1) * quad_bits);
        let decoded = if bit(marks, index) { [f32::NAN; 4] } else { quad.values() };
        for (value, decoded) in values.iter_mut().zip(decoded) {
            *value = if adds { *value + decoded } else { decoded };
        }
    }
}

fn write_quad(Quad { exponent, coefficients }: Quad, stream: &mut [u8], mut room: Range<usize>) {
    if exponent == EMPTY {
        return;
    }
    let mut write = |bit: bool| {
        if let Some(index) = room.next() {
            set_bit(stream, index, bit);
        }
    };
    write(true);
    (0..HEAD_BITS - 1).for_each(|place| write(exponent >> place & 1 != 0));

    let mut live = 0;
    for plane in (0..PLANES).rev() {
        let digits = coefficients.map(|coefficient| coefficient >> plane & 1 != 0);
        digits[..live].iter().for_each(|&digit| write(digit));
        while live < 4 {
            let next_one = (live..4).find(|&index| digits[index]);
            write(next_one.is_some());
            let Some(one) = next_one else { break };
            digits[live..(one + 1).min(3)].iter().for_each(|&digit| write(digit));
            live = one + 1;
        }
    }
}

fn read_quad(stream: &[u8], room: Range<usize>) -> Quad {
    let mut bits = room.map(|index| bit(stream, index));
    let mut quad = Quad { exponent: EMPTY, coefficients: [0; 4] };
    if bits.next() != Some(true) {
        return quad;
    }
    for place in 0..HEAD_BITS - 1 {
        quad.exponent |= u32::from(bits.next() == Some(true)) << place;
    }

    let mut live = 0;
    for plane in (0..PLANES).rev() {
        for coefficient in &mut quad.coefficients[..live] {
            *coefficient |= u32::from(bits.next() == Some(true)) << plane;
        }
        while live < 4 && bits.next() == Some(true) {
            // If the bits run out before the promised 1, it goes to the first that may have it.
            while live < 3 && bits.next() == Some(false) {
                live += 1;
            }
            quad.coefficients[live] |= 1 << plane;
            live += 1;
        }
    }
    quad
}
