//! Whole rows with AVX2: four vectors of 8 states.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::coder::{Coder, LEAST_STATE, Row, STATE_BITS, WORD_BITS};
use super::model::Model;
use super::slots::{Slot, Slots};

const WIDTH: usize = 8;

/// A shuffle of 8 words for each set of lanes.
type Shuffles = [[u16; WIDTH]; 1 << WIDTH];

/// Moves the words of those lanes to the front.
static PACK: Shuffles = shuffles(true);
/// Moves the first words to those lanes, and clears the others.
static SPREAD: Shuffles = shuffles(false);

#[target_feature(enable = "avx2,popcnt")]
pub(super) fn encode(coder: &mut Coder, rows: &[Row], model: &Model) {
    let slots = _mm256_set1_epi32(1 << model.precision);
    let headroom = _mm256_set1_epi32((STATE_BITS - model.precision) as i32);
    let low_half = _mm256_set1_epi32(0xffff);
    let shares: &[u32; 256] = bytemuck::cast_ref(&model.shares);
    let (mut states, mut depth): ([__m256i; 4], _) = (cast(coder.states), coder.depth);
    for row in rows.iter().rev() {
        for (state, symbols) in states.iter_mut().zip(row.as_chunks::<WIDTH>().0) {
            let share: __m256i = cast(symbols.map(|symbol| shares[usize::from(symbol)]));
            let frequency = _mm256_and_si256(share, low_half);
            let start = _mm256_srli_epi32::<16>(share);

            let roomy = _mm256_cmpgt_epi32(frequency, _mm256_srlv_epi32(*state, headroom));
            let full = !lanes_of(roomy);
            let [left, right] = cast(_mm256_and_si256(*state, low_half));
            let shed = _mm_shuffle_epi8(_mm_packus_epi32(left, right), cast(PACK[full as usize]));
            coder.words[depth..][..WIDTH].copy_from_slice(&cast::<_, [u16; WIDTH]>(shed));
            depth += full.count_ones() as usize;
            let dropped = _mm256_andnot_si256(roomy, _mm256_set1_epi32(WORD_BITS as i32));
            let kept = _mm256_srlv_epi32(*state, dropped);

            // As in `portable::quotient`.
            let estimate = _mm256_div_ps(_mm256_cvtepi32_ps(kept), _mm256_cvtepi32_ps(frequency));
            let nearest = _mm256_cvtps_epi32(estimate);
            let remainder = _mm256_sub_epi32(kept, _mm256_mullo_epi32(nearest, frequency));
            let others = _mm256_sub_epi32(slots, frequency);
            let excess = _mm256_and_si256(_mm256_srai_epi32::<31>(remainder), others);
            let skipped = _mm256_mullo_epi32(nearest, others);
            let next = _mm256_add_epi32(skipped, _mm256_add_epi32(kept, start));
            *state = _mm256_sub_epi32(next, excess);
        }
    }
    (coder.states, coder.depth) = (cast(states), depth);
}

#[target_feature(enable = "avx2,popcnt")]
pub(super) fn decode(coder: &mut Coder, rows: &mut [Row], slots: &Slots) -> Option<()> {
    let precision = _mm256_set1_epi32(slots.precision as i32);
    let rank_shift = _mm256_set1_epi32(32 - slots.precision as i32);
    let frequency_mask = _mm256_set1_epi32(Slot::FREQUENCY_MASK as i32);
    let mask = _mm256_set1_epi32(slots.mask() as i32);
    let (mut states, mut depth): ([__m256i; 4], _) = (cast(coder.states), coder.depth);
    for row in rows {
        let mut found = [_mm256_setzero_si256(); 4];
        for (state, slot) in states.iter_mut().zip(&mut found).rev() {
            let index = _mm256_and_si256(*state, mask);
            // SAFETY: the mask keeps each index within the table.
            *slot = unsafe { _mm256_i32gather_epi32::<4>(slots.table.as_ptr().cast(), index) };
            let frequency = _mm256_srli_epi32::<{ Slot::FREQUENCY_SHIFT as i32 }>(*slot);
            let frequency = _mm256_and_si256(frequency, frequency_mask);
            let skipped = _mm256_mullo_epi32(_mm256_srlv_epi32(*state, precision), frequency);
            let next = _mm256_add_epi32(skipped, _mm256_srlv_epi32(*slot, rank_shift));

            let is_low = _mm256_cmpgt_epi32(_mm256_set1_epi32(LEAST_STATE as i32), next);
            let low = lanes_of(is_low);
            depth = depth.checked_sub(low.count_ones() as usize)?;
            let top = cast(*coder.words[depth..].first_chunk::<WIDTH>()?);
            let words = _mm256_cvtepu16_epi32(_mm_shuffle_epi8(top, cast(SPREAD[low as usize])));
            let added = _mm256_and_si256(is_low, _mm256_set1_epi32(WORD_BITS as i32));
            *state = _mm256_or_si256(_mm256_sllv_epi32(next, added), words);
        }
        *row = low_bytes(found);
    }
    (coder.states, coder.depth) = (cast(states), depth);
    Some(())
}

#[inline]
#[target_feature(enable = "avx2")]
fn lanes_of(mask: __m256i) -> u8 {
    _mm256_movemask_ps(_mm256_castsi256_ps(mask)) as u8
}

#[inline]
#[target_feature(enable = "avx2")]
fn low_bytes(words: [__m256i; 4]) -> Row {
    let low = |at: usize| _mm256_and_si256(words[at], _mm256_set1_epi32(0xff));
    let pair = |at: usize| _mm256_packus_epi32(low(at), low(at + 1));
    // Packing works in each half of a register by itself.
    let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    cast(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(pair(0), pair(2)), order))
}

const fn shuffles(packs: bool) -> Shuffles {
    const CLEAR: u16 = 0x8080;
    let mut shuffles = [[CLEAR; WIDTH]; 1 << WIDTH];
    let mut entry = 0;
    while entry < WIDTH << WIDTH {
        let (lanes, lane) = (entry / WIDTH, entry % WIDTH);
        if lanes >> lane & 1 != 0 {
            let rank = (lanes % (1 << lane)).count_ones() as usize;
            let (from, to) = if packs { (lane, rank) } else { (rank, lane) };
            shuffles[lanes][to] = u16::from_le_bytes([2 * from as u8, 2 * from as u8 + 1]);
        }
        entry += 1;
    }
    shuffles
}
