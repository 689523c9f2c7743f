//! Finds the symbol that a state holds: the one that owns the slot named by its low bits.

use super::model::{MOST_PRECISION, Model, Share};

/// Keys are tried so many at a time.
pub(super) const BATCH: usize = 4;
/// With more symbols, trying them all is slower than a gather.
const MOST_KEYS: usize = 32;

/// All that decoding needs, in one word. From the bottom: 8 bits of symbol, 12 of its frequency, and
/// in the top `precision` bits the *rank*, which says which of that symbol's slots this is.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Slot(u32);

pub(super) struct Slots {
    pub(super) precision: u32,
    pub(super) table: [Slot; 1 << MOST_PRECISION],
    keys: [u32; MOST_KEYS],
    symbols: usize,
}

impl Slot {
    pub(super) const FREQUENCY_SHIFT: u32 = 8;
    pub(super) const FREQUENCY_MASK: u32 = 0xfff;

    pub(super) fn symbol(self) -> u8 {
        self.0 as u8
    }

    /// What `state` was before it took this symbol.
    #[inline(always)]
    pub(super) fn undo(self, state: u32, precision: u32) -> u32 {
        let frequency = self.0 >> Self::FREQUENCY_SHIFT & Self::FREQUENCY_MASK;
        (state >> precision) * frequency + (self.0 >> (32 - precision))
    }
}

impl Slots {
    pub(super) fn new(model: &Model) -> Self {
        let (precision, table) = (model.precision, [Slot(0); 1 << MOST_PRECISION]);
        let mut slots = Self { precision, table, keys: [0; MOST_KEYS], symbols: 0 };
        for (symbol, &Share { frequency, start }) in model.present() {
            let first = u32::from(frequency) << Slot::FREQUENCY_SHIFT | symbol as u32;
            let owned = &mut slots.table[start.into()..][..frequency.into()];
            for (slot, rank) in owned.iter_mut().zip(0..) {
                *slot = Slot(first | rank << (32 - precision));
            }
            // The last key also fills up its batch.
            let key = first.wrapping_sub(u32::from(start) << (32 - precision));
            slots.keys[slots.symbols.min(MOST_KEYS)..].fill(key);
            slots.symbols += 1;
        }
        slots
    }

    /// Makes an index into the table of a state.
    pub(super) fn mask(&self) -> u32 {
        ((1 << self.precision) - 1) % self.table.len() as u32
    }

    #[inline(always)]
    pub(super) fn of(&self, state: u32) -> Slot {
        self.table[(state & self.mask()) as usize]
    }

    /// A key for each symbol, if they are few. A key plus `state << (32 - precision)` is the slot as
    /// if it were that symbol's. Only the true owner's rank is in range, so its sum is the least.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub(super) fn keys(&self) -> Option<&[[u32; BATCH]]> {
        self.keys.as_chunks().0.get(..self.symbols.div_ceil(BATCH))
    }
}
