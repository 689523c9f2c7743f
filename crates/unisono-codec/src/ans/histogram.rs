//! Counts the symbols of a block.

use std::ops::RangeInclusive;

use unisono_compute::{Simd, vectorised};

use super::model::{Counts, SYMBOLS};
use crate::BLOCK_LEN;

/// The bytes of the widest vector.
const WIDTH: usize = 64;

pub(super) fn count(simd: Option<Simd>, symbols: &[u8]) -> Counts {
    let mut counts = [0; SYMBOLS];
    let counted = simd.map_or(0, |simd| count_whole_rows(simd, symbols, &mut counts));
    symbols[counted..].iter().for_each(|&symbol| counts[usize::from(symbol)] += 1);
    counts
}

/// Returns how many symbols that is.
fn count_whole_rows(simd: Simd, symbols: &[u8], counts: &mut Counts) -> usize {
    let rows = symbols.as_chunks().0;
    // Exponents mostly lie close together, but for that of zero. Up to so many, a pass of vectors
    // for each is faster than one pass of single bytes.
    let most_passes = match simd {
        Simd::Portable => 8,
        Simd::Avx2 => 24,
        Simd::Avx512 => 48,
    };
    let span = span_without_zero(simd, symbols);
    if span.len() <= most_passes {
        span.for_each(|symbol| counts[usize::from(symbol)] = occurrences(simd, rows, symbol));
        counts[0] = size_of_val(rows) as u32 - counts.iter().sum::<u32>();
    } else {
        tally(rows.as_flattened(), counts);
    }
    size_of_val(rows)
}

vectorised! {
    fn span_without_zero(symbols: &[u8]) -> RangeInclusive<u8> {
        let (mut below, mut most) = (u8::MAX - 1, 0);
        for &symbol in symbols {
            (below, most) = (below.min(symbol.wrapping_sub(1)), most.max(symbol));
        }
        below + 1..=most
    }
}

vectorised! {
    fn occurrences(rows: &[[u8; WIDTH]], symbol: u8) -> u32 {
        const { assert!(BLOCK_LEN / WIDTH <= u8::MAX as usize) };
        let mut columns = [0u8; WIDTH];
        for row in rows {
            for (column, &found) in columns.iter_mut().zip(row) {
                *column = column.wrapping_add(u8::from(found == symbol));
            }
        }
        columns.into_iter().map(u32::from).sum()
    }
}

/// Neighbours are often equal, and would wait for each other at one counter, so each has its own.
fn tally(symbols: &[u8], counts: &mut Counts) {
    const TALLIES: usize = 8;
    let mut tallies = [[0; SYMBOLS]; TALLIES];
    for neighbours in symbols.as_chunks::<TALLIES>().0 {
        for (tally, &symbol) in tallies.iter_mut().zip(neighbours) {
            tally[usize::from(symbol)] += 1;
        }
    }
    for tally in &tallies {
        counts.iter_mut().zip(tally).for_each(|(count, part)| *count += part);
    }
}
