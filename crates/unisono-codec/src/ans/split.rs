//! Parts values into the symbols that are coded and the bits that are not.
//!
//! The upper 16 bits of a value are rotated left by one, which moves the sign to the bottom. The high
//! byte is then the symbol: the exponent, and for `f16` three more bits. The low bytes make one
//! plane. For `f32`, a plane of the lower 16 bits comes before it.

use bytemuck::{cast_slice, cast_slice_mut};
use unisono_compute::{Simd, vectorised};
use unisono_types::DataType;

use crate::{Values, ValuesMut};

/// Planes are filled with zeros to a multiple of so many values, which a GPU's lane moves at once.
const PIECE: usize = 8;

pub(super) fn uncoded_len(data_type: DataType, count: usize) -> usize {
    count.next_multiple_of(PIECE) * (data_type.size() - 1)
}

pub(super) fn split(simd: Simd, values: Values<'_>, symbols: &mut [u8], uncoded: &mut [u8]) {
    let count = values.count();
    let (halves, lows) = uncoded.split_at_mut(uncoded.len() - count.next_multiple_of(PIECE));
    lows[count..].fill(0);
    match values {
        Values::F32(values) => {
            halves[2 * count..].fill(0);
            split_wide(simd, cast_slice(values), symbols, lows, halves.as_chunks_mut().0);
        }
        _ => split_narrow(simd, cast_slice(values.into_bytes()), symbols, lows),
    }
}

pub(super) fn join(simd: Simd, symbols: &[u8], uncoded: &[u8], values: ValuesMut<'_>) {
    let (halves, lows) = uncoded.split_at(uncoded.len() - symbols.len().next_multiple_of(PIECE));
    match values {
        ValuesMut::F32(values) => {
            join_wide(simd, symbols, lows, halves.as_chunks().0, cast_slice_mut(values));
        }
        _ => join_narrow(simd, symbols, lows, cast_slice_mut(values.into_bytes())),
    }
}

#[inline(always)]
fn symbol_and_low(upper: u16) -> (u8, u8) {
    ((upper >> 7) as u8, upper.rotate_left(1) as u8)
}

#[inline(always)]
fn upper_half(symbol: u8, low: u8) -> u16 {
    (u16::from(symbol) << 8 | u16::from(low)).rotate_right(1)
}

vectorised! {
    fn split_narrow(values: &[u16], symbols: &mut [u8], lows: &mut [u8]) -> () {
        for ((&value, symbol), low) in values.iter().zip(symbols).zip(lows) {
            (*symbol, *low) = symbol_and_low(value);
        }
    }
}

vectorised! {
    fn split_wide(values: &[u32], symbols: &mut [u8], lows: &mut [u8], halves: &mut [[u8; 2]]) -> () {
        for (((&value, symbol), low), half) in values.iter().zip(symbols).zip(lows).zip(halves) {
            (*symbol, *low) = symbol_and_low((value >> 16) as u16);
            *half = (value as u16).to_le_bytes();
        }
    }
}

vectorised! {
    fn join_narrow(symbols: &[u8], lows: &[u8], values: &mut [u16]) -> () {
        for ((value, &symbol), &low) in values.iter_mut().zip(symbols).zip(lows) {
            *value = upper_half(symbol, low);
        }
    }
}

vectorised! {
    fn join_wide(symbols: &[u8], lows: &[u8], halves: &[[u8; 2]], values: &mut [u32]) -> () {
        for (((value, &symbol), &low), &half) in values.iter_mut().zip(symbols).zip(lows).zip(halves) {
            *value = u32::from(upper_half(symbol, low)) << 16 | u32::from(u16::from_le_bytes(half));
        }
    }
}
