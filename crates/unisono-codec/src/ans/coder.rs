//! rANS with 32 states that share one stack of words, and its plain reference.
//!
//! Symbols come in rows of 32, and each state codes one column. A state has 16 to 31 bits. Encoding
//! goes from the last row to the first; before a row, the states that it would overfill push their
//! low 16 bits, from left to right. Decoding retraces that, so it must end with no words, and with
//! the states that encoding began with.

use unisono_compute::Simd;

use super::model::{Model, Share};
use super::portable;
use super::slots::Slots;
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};
use crate::BLOCK_LEN;

pub(super) const LANES: usize = 32;
pub(super) const STATES_BYTES: usize = 4 * LANES;
pub(super) const STATE_BITS: u32 = 31;
pub(super) const WORD_BITS: u32 = 16;
pub(super) const LEAST_STATE: u32 = 1 << (STATE_BITS - WORD_BITS);

pub(super) type Row = [u8; LANES];

pub(super) struct Coder {
    /// The CPU has these instructions. `None` is the reference.
    simd: Option<Simd>,
    pub(super) states: [u32; LANES],
    /// A symbol sheds at most one. A row more lets whole vectors be moved at any depth.
    pub(super) words: [u16; BLOCK_LEN + LANES],
    pub(super) depth: usize,
}

impl Coder {
    pub(super) fn new(simd: Option<Simd>) -> Self {
        let simd = simd.map(|simd| if can_run(simd) { simd } else { Simd::Portable });
        Self { simd, states: [LEAST_STATE; LANES], words: [0; BLOCK_LEN + LANES], depth: 0 }
    }

    pub(super) fn encode(&mut self, symbols: &[u8], model: &Model) {
        let (rows, last) = symbols.as_chunks();
        self.encode_row(last, model);
        match self.simd {
            // SAFETY: the CPU has the instructions.
            #[cfg(target_arch = "x86_64")]
            Some(Simd::Avx512) => unsafe { avx512::encode(self, rows, model) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Some(Simd::Avx2) => unsafe { avx2::encode(self, rows, model) },
            Some(_) => portable::encode(self, rows, model),
            None => rows.iter().rev().for_each(|row| self.encode_row(row, model)),
        }
    }

    pub(super) fn words_len(&self) -> usize {
        2 * self.depth
    }

    pub(super) fn write(&self, states: &mut [u8], words: &mut [u8]) {
        for (bytes, state) in states.as_chunks_mut().0.iter_mut().zip(self.states) {
            *bytes = state.to_le_bytes();
        }
        for (bytes, word) in words.as_chunks_mut().0.iter_mut().zip(&self.words) {
            *bytes = word.to_le_bytes();
        }
    }

    /// `None` if no encoder has left these states and words.
    pub(super) fn decode(
        &mut self,
        states: &[u8],
        words: &[u8],
        model: &Model,
        symbols: &mut [u8],
    ) -> Option<()> {
        self.read(states, words)?;
        let slots = &Slots::new(model);
        let (rows, last) = symbols.as_chunks_mut();
        match self.simd {
            // SAFETY: the CPU has the instructions.
            #[cfg(target_arch = "x86_64")]
            Some(Simd::Avx512) => unsafe { avx512::decode(self, rows, slots) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Some(Simd::Avx2) => unsafe { avx2::decode(self, rows, slots) },
            Some(_) => portable::decode(self, rows, slots),
            None => rows.iter_mut().try_for_each(|row| self.decode_row(row, slots)),
        }?;
        self.decode_row(last, slots)?;
        (self.depth == 0 && self.states == [LEAST_STATE; LANES]).then_some(())
    }

    fn read(&mut self, states: &[u8], words: &[u8]) -> Option<()> {
        let (words, []) = words.as_chunks() else { return None };
        self.depth = words.len();
        for (word, &bytes) in self.words[..BLOCK_LEN].get_mut(..self.depth)?.iter_mut().zip(words) {
            *word = u16::from_le_bytes(bytes);
        }
        for (state, &bytes) in self.states.iter_mut().zip(states.as_chunks().0) {
            *state = u32::from_le_bytes(bytes);
        }
        self.states.iter().all(|state| (LEAST_STATE..1 << STATE_BITS).contains(state)).then_some(())
    }

    fn encode_row(&mut self, row: &[u8], model: &Model) {
        for (state, &symbol) in self.states.iter_mut().zip(row) {
            let Share { frequency, start } = model.shares[usize::from(symbol)];
            let (frequency, start) = (u32::from(frequency), u32::from(start));
            if *state >= frequency << (STATE_BITS - model.precision) {
                self.words[self.depth] = *state as u16;
                self.depth += 1;
                *state >>= WORD_BITS;
            }
            *state = ((*state / frequency) << model.precision) + start + *state % frequency;
        }
    }

    fn decode_row(&mut self, row: &mut [u8], slots: &Slots) -> Option<()> {
        for (state, symbol) in self.states.iter_mut().zip(row).rev() {
            let slot = slots.of(*state);
            *symbol = slot.symbol();
            *state = slot.undo(*state, slots.precision);
            if *state < LEAST_STATE {
                self.depth = self.depth.checked_sub(1)?;
                *state = *state << WORD_BITS | u32::from(self.words[self.depth]);
            }
        }
        Some(())
    }
}

/// No level promises `popcnt`, though only an odd virtual machine has AVX2 without it.
fn can_run(simd: Simd) -> bool {
    #[cfg(target_arch = "x86_64")]
    if !is_x86_feature_detected!("popcnt") {
        return false;
    }
    simd.is_available()
}
