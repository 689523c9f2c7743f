//! Whole rows with AVX-512: two vectors of 16 states.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast};

use super::coder::{Coder, LEAST_STATE, Row, STATE_BITS, WORD_BITS};
use super::model::{Model, SYMBOLS};
use super::slots::{Slot, Slots};

const WIDTH: usize = 16;

#[target_feature(enable = "avx512f,avx512bw,popcnt")]
pub(super) fn encode(coder: &mut Coder, rows: &[Row], model: &Model) {
    let frequencies = vectors(model.shares.map(|share| share.frequency));
    let starts = vectors(model.shares.map(|share| share.start));
    let slots = _mm512_set1_epi32(1 << model.precision);
    let headroom = _mm512_set1_epi32((STATE_BITS - model.precision) as i32);
    let (mut states, mut depth): ([__m512i; 2], _) = (vectors(coder.states), coder.depth);
    for &row in rows.iter().rev() {
        let symbols = _mm512_cvtepu8_epi16(cast(row));
        let (frequencies, starts) = (look_up(&frequencies, symbols), look_up(&starts, symbols));
        for ((state, frequency), start) in states.iter_mut().zip(frequencies).zip(starts) {
            let full = _mm512_cmpge_epu32_mask(*state, _mm512_sllv_epi32(frequency, headroom));
            let shed = _mm512_cvtepi32_epi16(_mm512_maskz_compress_epi32(full, *state));
            coder.words[depth..][..WIDTH].copy_from_slice(&cast::<_, [u16; WIDTH]>(shed));
            depth += full.count_ones() as usize;
            let kept = _mm512_mask_srli_epi32::<WORD_BITS>(*state, full, *state);

            // As in `portable::quotient`.
            let estimate = _mm512_div_ps(_mm512_cvtepi32_ps(kept), _mm512_cvtepi32_ps(frequency));
            let nearest = _mm512_cvtps_epi32(estimate);
            let over = _mm512_cmpgt_epu32_mask(_mm512_mullo_epi32(nearest, frequency), kept);
            let others = _mm512_sub_epi32(slots, frequency);
            let skipped = _mm512_mullo_epi32(nearest, others);
            let next = _mm512_add_epi32(skipped, _mm512_add_epi32(kept, start));
            *state = _mm512_mask_sub_epi32(next, over, next, others);
        }
    }
    (coder.states, coder.depth) = (plain(states), depth);
}

#[target_feature(enable = "avx512f,avx512bw,popcnt")]
pub(super) fn decode(coder: &mut Coder, rows: &mut [Row], slots: &Slots) -> Option<()> {
    let precision = _mm512_set1_epi32(slots.precision as i32);
    let rank_shift = _mm512_set1_epi32(32 - slots.precision as i32);
    let frequency_mask = _mm512_set1_epi32(Slot::FREQUENCY_MASK as i32);
    let (mut states, mut depth): ([__m512i; 2], _) = (vectors(coder.states), coder.depth);
    for row in rows {
        let found = find(slots, states);
        for index in (0..states.len()).rev() {
            let (state, slot) = (&mut states[index], found[index]);
            row.as_chunks_mut::<WIDTH>().0[index] = cast(_mm512_cvtepi32_epi8(slot));
            let frequency = _mm512_srli_epi32::<{ Slot::FREQUENCY_SHIFT }>(slot);
            let frequency = _mm512_and_si512(frequency, frequency_mask);
            let skipped = _mm512_mullo_epi32(_mm512_srlv_epi32(*state, precision), frequency);
            let next = _mm512_add_epi32(skipped, _mm512_srlv_epi32(slot, rank_shift));

            let low = _mm512_cmplt_epu32_mask(next, _mm512_set1_epi32(LEAST_STATE as i32));
            depth = depth.checked_sub(low.count_ones() as usize)?;
            let top = _mm512_cvtepu16_epi32(cast(*coder.words[depth..].first_chunk::<WIDTH>()?));
            let raised = _mm512_mask_slli_epi32::<WORD_BITS>(next, low, next);
            *state = _mm512_or_si512(raised, _mm512_maskz_expand_epi32(low, top));
        }
    }
    (coder.states, coder.depth) = (plain(states), depth);
    Some(())
}

/// The slot of each state.
#[inline]
#[target_feature(enable = "avx512f")]
fn find(slots: &Slots, [left, right]: [__m512i; 2]) -> [__m512i; 2] {
    let Some(keys) = slots.keys() else {
        let gather = |state| {
            let index = _mm512_and_si512(state, _mm512_set1_epi32(slots.mask() as i32));
            // SAFETY: the mask keeps each index within the table.
            unsafe { _mm512_i32gather_epi32::<4>(index, slots.table.as_ptr().cast()) }
        };
        return [gather(left), gather(right)];
    };
    let raised = |state| _mm512_sllv_epi32(state, _mm512_set1_epi32(32 - slots.precision as i32));
    let mut least = [_mm512_set1_epi32(-1); 2];
    for &[a, b, c, d] in keys {
        for (least, state) in least.iter_mut().zip([left, right]) {
            let sum = |key: u32| _mm512_add_epi32(raised(state), _mm512_set1_epi32(key as i32));
            let pair = |one, other| _mm512_min_epu32(sum(one), sum(other));
            *least = _mm512_min_epu32(*least, _mm512_min_epu32(pair(a, b), pair(c, d)));
        }
    }
    least
}

/// The 16-bit entries for a row of symbols, widened. Permuting registers is faster than a gather.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn look_up(table: &[__m512i; SYMBOLS / 32], symbols: __m512i) -> [__m512i; 2] {
    let quarter = |at: usize| _mm512_permutex2var_epi16(table[2 * at], symbols, table[2 * at + 1]);
    let has = |bit| _mm512_test_epi16_mask(symbols, _mm512_set1_epi16(bit));
    let half = |at: usize| _mm512_mask_blend_epi16(has(64), quarter(2 * at), quarter(2 * at + 1));
    let [left, right] = plain([_mm512_mask_blend_epi16(has(128), half(0), half(1))]);
    [_mm512_cvtepu16_epi32(left), _mm512_cvtepu16_epi32(right)]
}

// These two stand in for `cast`, which does not know the widest vectors.
#[inline(always)]
fn vectors<T: Pod, const N: usize>(data: T) -> [__m512i; N] {
    const { assert!(size_of::<T>() == size_of::<[__m512i; N]>()) };
    // SAFETY: the sizes are equal, and any bits are a vector.
    unsafe { std::mem::transmute_copy(&data) }
}

#[inline(always)]
fn plain<T: Pod, const N: usize>(vectors: [__m512i; N]) -> T {
    const { assert!(size_of::<T>() == size_of::<[__m512i; N]>()) };
    // SAFETY: the sizes are equal, and any bits are a `T`.
    unsafe { std::mem::transmute_copy(&vectors) }
}
