//! How likely each symbol of a block is: its share of 2^precision slots.

use crate::BLOCK_LEN;

pub(super) const SYMBOLS: usize = 256;
pub(super) const PRESENCE_BYTES: usize = SYMBOLS / 8;
pub(super) const MOST_PRECISION: u32 = 11;

/// The slots of one symbol.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(super) struct Share {
    pub(super) frequency: u16,
    pub(super) start: u16,
}

/// All that decoding needs to know of a slot, in the one word that a gather fetches.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Slot(u32);

pub(super) type Slots = [Slot; 1 << MOST_PRECISION];

pub(super) struct Model {
    pub(super) precision: u32,
    /// They fill the slots, in order.
    pub(super) shares: [Share; SYMBOLS],
}

impl Model {
    /// Each symbol that occurs gets one slot, and the others are dealt out in proportion. Rounding
    /// the running total leaves none over, and is a prefix sum for a GPU.
    pub(super) fn fit(symbols: &[u8], precision: u32) -> Self {
        let counts = histogram(symbols);
        let spare = (1 << precision) - counts.iter().filter(|&&count| count != 0).count() as u32;
        let mut shares = [Share::default(); SYMBOLS];
        let (mut start, mut kinds, mut total) = (0, 0, 0);
        for (share, &count) in shares.iter_mut().zip(&counts).filter(|it| *it.1 != 0) {
            (kinds, total) = (kinds + 1, total + u32::from(count));
            let end = (kinds + total * spare / symbols.len() as u32) as u16;
            *share = Share { frequency: end - start, start };
            start = end;
        }
        Self { precision, shares }
    }

    /// Takes the frequencies from the start of `bytes`, and also returns the rest.
    pub(super) fn read<'a>(
        presence: &[u8],
        mut bytes: &'a [u8],
        precision: u32,
    ) -> Option<(Self, &'a [u8])> {
        let mut shares = [Share::default(); SYMBOLS];
        let mut start = 0u16;
        for symbol in (0..SYMBOLS).filter(|symbol| presence[symbol / 8] >> (symbol % 8) & 1 != 0) {
            let (&frequency, rest) = bytes.split_first_chunk()?;
            let frequency = Some(u16::from_le_bytes(frequency)).filter(|&it| it != 0)?;
            shares[symbol] = Share { frequency, start };
            (start, bytes) = (start.checked_add(frequency)?, rest);
        }
        (start == 1 << precision).then_some((Self { precision, shares }, bytes))
    }

    pub(super) fn frequencies_len(&self) -> usize {
        2 * self.present().count()
    }

    pub(super) fn write(&self, presence: &mut [u8], frequencies: &mut [u8]) {
        presence.fill(0);
        for ((symbol, share), frequency) in self.present().zip(frequencies.as_chunks_mut().0) {
            presence[symbol / 8] |= 1 << (symbol % 8);
            *frequency = share.frequency.to_le_bytes();
        }
    }

    pub(super) fn slots(&self) -> Slots {
        let mut slots = [Slot(0); 1 << MOST_PRECISION];
        for (symbol, &Share { frequency, start }) in self.present() {
            let first = u32::from(frequency) << Slot::FREQUENCY_SHIFT | symbol as u32;
            for (slot, rank) in slots[start.into()..][..frequency.into()].iter_mut().zip(0..) {
                *slot = Slot(first | rank << Slot::RANK_SHIFT);
            }
        }
        slots
    }

    pub(super) fn present(&self) -> impl Iterator<Item = (usize, &Share)> {
        self.shares.iter().enumerate().filter(|(_, share)| share.frequency != 0)
    }
}

impl Slot {
    pub(super) const RANK_SHIFT: u32 = 8;
    pub(super) const RANK_MASK: u32 = 0xfff;
    pub(super) const FREQUENCY_SHIFT: u32 = 20;

    pub(super) fn symbol(self) -> u8 {
        self.0 as u8
    }

    /// Which of its symbol's slots it is.
    pub(super) fn rank(self) -> u32 {
        self.0 >> Self::RANK_SHIFT & Self::RANK_MASK
    }

    pub(super) fn frequency(self) -> u32 {
        self.0 >> Self::FREQUENCY_SHIFT
    }
}

fn histogram(symbols: &[u8]) -> [u16; SYMBOLS] {
    const { assert!(BLOCK_LEN <= u16::MAX as usize) };
    // Neighbours are often equal, and would wait for each other at one counter.
    const TALLIES: usize = 8;
    let mut tallies = [[0u32; SYMBOLS]; TALLIES];
    let (groups, rest) = symbols.as_chunks::<TALLIES>();
    for group in groups {
        for (tally, &symbol) in tallies.iter_mut().zip(group) {
            tally[usize::from(symbol)] += 1;
        }
    }
    rest.iter().for_each(|&symbol| tallies[0][usize::from(symbol)] += 1);
    std::array::from_fn(|symbol| tallies.iter().map(|tally| tally[symbol]).sum::<u32>() as u16)
}
