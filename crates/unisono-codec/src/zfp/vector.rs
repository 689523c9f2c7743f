//! The SIMD versions. Quads are transformed one in each lane, and coded one in each bit.

use bytemuck::cast_slice_mut;
use unisono_compute::{Simd, vectorised};

use super::layout::{bit, set_bit};
use super::slice::{GROUP, Matrix, Slice, transpose};
use super::transform::{EMPTY, Quad, padded};
use super::{HEAD_BITS, PLANES, packing, walk};

/// No quad has more to say, whatever the rate: four digits a plane, and three tests that succeed.
const MOST_BITS: usize = HEAD_BITS + 4 * PLANES as usize + 3;
const MOST_WORDS: usize = MOST_BITS.div_ceil(32);

pub(super) fn encode(
    simd: Simd,
    values: &[f32],
    quad_bits: usize,
    stream: &mut [u8],
    marks: &mut [u8],
) {
    let bits = quad_bits.min(MOST_BITS);
    let (mut heads, mut coefficients) = (Matrix::ZERO, [Matrix::ZERO; 4]);
    let codes = &mut [Matrix::ZERO; MOST_WORDS][..bits.div_ceil(32)];
    let mut last;
    marks.fill(0);
    let groups = stream.chunks_mut(GROUP * quad_bits / 8).zip(marks.chunks_mut(GROUP / 8));
    for (values, (stream, marks)) in values.chunks(4 * GROUP).zip(groups) {
        let quads = match values.as_chunks().0.first_chunk() {
            Some(whole) => whole,
            None => {
                last = [[0.0; 4]; GROUP];
                last.iter_mut().zip(values.chunks(4)).for_each(|(to, from)| *to = padded(from));
                &last
            }
        };
        if !analyse(simd, quads, &mut heads, &mut coefficients) {
            for (index, quad) in values.chunks(4).enumerate() {
                set_bit(marks, index, quad.iter().any(|value| !value.is_finite()));
            }
        }
        transpose(simd, &mut coefficients);
        codes.fill(Matrix::ZERO);
        let code = &mut cast_slice_mut(codes)[HEAD_BITS..bits];
        walk::write(simd, &Slice::of_lowest_bits(&heads), &coefficients, code);
        transpose(simd, codes);
        codes[0].words_mut().iter_mut().zip(heads.words()).for_each(|(word, head)| *word |= head);
        packing::pack(codes, quad_bits, stream);
    }
}

pub(super) fn decode(
    simd: Simd,
    stream: &[u8],
    marks: &[u8],
    quad_bits: usize,
    adds: bool,
    values: &mut [f32],
) {
    let bits = quad_bits.min(MOST_BITS);
    let codes = &mut [Matrix::ZERO; MOST_WORDS][..bits.div_ceil(32)];
    let mut quads = [[0.0; 4]; GROUP];
    let groups = stream.chunks(GROUP * quad_bits / 8).zip(marks.chunks(GROUP / 8));
    for (values, (stream, marks)) in values.chunks_mut(4 * GROUP).zip(groups) {
        packing::unpack(stream, quad_bits, codes);
        let (heads, mut coefficients) = (codes[0], [Matrix::ZERO; 4]);
        transpose(simd, codes);
        let code: &[Slice] = cast_slice_mut(codes);
        walk::read(simd, &code[0], &code[HEAD_BITS..bits], &mut coefficients);
        transpose(simd, &mut coefficients);
        synthesise(simd, &heads, &coefficients, &mut quads);
        if marks.iter().fold(0, |any, byte| any | byte) != 0 {
            let marked = (0..8 * marks.len()).filter(|&index| bit(marks, index));
            marked.for_each(|index| quads[index] = [f32::NAN; 4]);
        }
        let decoded = &quads.as_flattened()[..values.len()];
        if adds { add(simd, decoded, values) } else { values.copy_from_slice(decoded) }
    }
}

vectorised! {
    /// Says whether all are finite.
    fn analyse(quads: &[[f32; 4]; GROUP], heads: &mut Matrix, coefficients: &mut [Matrix; 4]) -> bool {
        let [w, x, y, z] = coefficients.each_mut().map(Matrix::words_mut);
        let (heads, mut not_finite) = (heads.words_mut(), 0);
        for index in 0..GROUP {
            let (Quad { exponent, coefficients }, is_finite) = Quad::new(quads[index]);
            heads[index] = exponent << 1 | u32::from(exponent != EMPTY);
            [w[index], x[index], y[index], z[index]] = coefficients;
            not_finite |= u32::from(!is_finite);
        }
        not_finite == 0
    }
}

vectorised! {
    fn synthesise(heads: &Matrix, coefficients: &[Matrix; 4], quads: &mut [[f32; 4]; GROUP]) -> () {
        let [w, x, y, z] = coefficients.each_ref().map(Matrix::words);
        for (index, head) in heads.words().iter().enumerate() {
            let coefficients = [w[index], x[index], y[index], z[index]];
            quads[index] = Quad { exponent: head >> 1 & 0xff, coefficients }.values();
        }
    }
}

vectorised! {
    fn add(values: &[f32], sums: &mut [f32]) -> () {
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    }
}
