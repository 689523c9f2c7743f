//! Bit slices: one bit of each of 512 quads, so that one instruction decides something for them all.

use std::ops::{BitAnd, BitOr, Not};

use bytemuck::{Pod, Zeroable};

/// The words of the widest vector.
const LANES: usize = 16;
/// The quads that are coded side by side.
pub(super) const GROUP: usize = 32 * LANES;

/// Quad `n` has bit `n / 16` of word `n % 16`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Slice([u32; LANES]);

/// Either a word for each quad or, once it is transposed, a slice for each bit of those words.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Matrix(pub(super) [Slice; 32]);

impl Slice {
    pub(super) const NONE: Self = Self([0; LANES]);

    /// The quads whose words are odd.
    #[inline(always)]
    pub(super) fn of_lowest_bits(words: &Matrix) -> Self {
        let add = |slice: Self, row: &Self| slice.zip(*row, |bits, word| bits >> 1 | word << 31);
        words.0.iter().fold(Self::NONE, add)
    }

    #[inline(always)]
    pub(super) fn is_empty(self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    #[inline(always)]
    fn zip(mut self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }
}

impl Matrix {
    pub(super) const ZERO: Self = Self([Slice::NONE; 32]);

    #[inline(always)]
    pub(super) fn words(&self) -> &[u32; GROUP] {
        bytemuck::cast_ref(self)
    }

    #[inline(always)]
    pub(super) fn words_mut(&mut self) -> &mut [u32; GROUP] {
        bytemuck::cast_mut(self)
    }
}

unisono_compute::vectorised! {
    /// Turns words into slices, or back, by swapping ever smaller corners of 32 × 32 bits.
    pub(super) fn transpose(matrices: &mut [Matrix]) -> () {
        for matrix in matrices {
            let words = matrix.words_mut();
            swap_corners::<16>(words);
            swap_corners::<8>(words);
            swap_corners::<4>(words);
            swap_corners::<2>(words);
            swap_corners::<1>(words);
        }
    }
}

#[inline(always)]
fn swap_corners<const SIDE: usize>(words: &mut [u32; GROUP]) {
    let low_columns = u32::MAX / ((1 << SIDE) + 1);
    for square in words.chunks_exact_mut(2 * SIDE * LANES) {
        one_at_a_time();
        let (upper, lower) = square.split_at_mut(SIDE * LANES);
        for (upper, lower) in upper.iter_mut().zip(lower) {
            (*upper, *lower) = (
                *upper & low_columns | *lower << SIDE & !low_columns,
                *upper >> SIDE & low_columns | *lower & !low_columns,
            );
        }
    }
}

/// Keeps the compiler from vectorising a loop over slices. They are vectors already, and it would
/// gather a word from each.
#[inline(always)]
pub(super) fn one_at_a_time() {
    std::hint::black_box(());
}

impl BitAnd for Slice {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        self.zip(other, |a, b| a & b)
    }
}

impl BitOr for Slice {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        self.zip(other, |a, b| a | b)
    }
}

impl Not for Slice {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self.zip(self, |word, _| !word)
    }
}
