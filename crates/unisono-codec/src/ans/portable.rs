//! Whole rows on any CPU: no branch depends on the data, and the arithmetic becomes vector code.

use std::hint::select_unpredictable;

use super::coder::{Coder, LANES, LEAST_STATE, Row, STATE_BITS, WORD_BITS};
use super::model::{Model, Share};
use super::slots::Slots;
use crate::BLOCK_LEN;

pub(super) fn encode(coder: &mut Coder, rows: &[Row], model: &Model) {
    let (mut states, precision) = (coder.states, model.precision);
    let mut shares = [Share::default(); LANES];
    for row in rows.iter().rev() {
        let (top, mut shed) = (&mut coder.words[coder.depth..][..LANES], 0);
        for ((state, share), &symbol) in states.iter_mut().zip(&mut shares).zip(row) {
            *share = model.shares[usize::from(symbol)];
            let is_full = *state >> (STATE_BITS - precision) >= share.frequency.into();
            top[shed % LANES] = *state as u16;
            shed += usize::from(is_full);
            *state = select_unpredictable(is_full, *state >> WORD_BITS, *state);
        }
        coder.depth += shed;
        for (state, share) in states.iter_mut().zip(&shares) {
            let frequency = u32::from(share.frequency);
            let others = (1 << precision) - frequency;
            *state += quotient(*state, frequency) * others + u32::from(share.start);
        }
    }
    coder.states = states;
}

pub(super) fn decode(coder: &mut Coder, rows: &mut [Row], slots: &Slots) -> Option<()> {
    let (mut states, mut depth) = (coder.states, coder.depth);
    for row in rows {
        for (state, symbol) in states.iter_mut().zip(row).rev() {
            let slot = slots.of(*state);
            *symbol = slot.symbol();
            let next = slot.undo(*state, slots.precision);
            let is_low = next < LEAST_STATE;
            depth = depth.wrapping_sub(is_low.into());
            let refilled = next << WORD_BITS | u32::from(coder.words[depth % BLOCK_LEN]);
            *state = select_unpredictable(is_low, refilled, next);
        }
    }
    // If the words have run out, the depth has wrapped.
    (depth <= coder.depth).then(|| (coder.states, coder.depth) = (states, depth))
}

/// Vectors cannot divide integers. But a state that has made room has a quotient below 2^22, so in
/// `f32` that is off by less than 1/2, and rounds to the right integer or to the next.
#[inline(always)]
fn quotient(state: u32, frequency: u32) -> u32 {
    // Adding it leaves the nearest integer in the low bits.
    const ROUNDER: f32 = (1 << 23) as f32;
    let estimate = state as i32 as f32 / frequency as i32 as f32;
    let nearest = (estimate + ROUNDER).to_bits() - ROUNDER.to_bits();
    nearest - u32::from(nearest * frequency > state)
}
