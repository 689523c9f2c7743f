//! How likely each symbol of a block is: its share of 2^precision slots.

use bytemuck::{Pod, Zeroable};

pub(super) const SYMBOLS: usize = 256;
pub(super) const PRESENCE_BYTES: usize = SYMBOLS / 8;
pub(super) const MOST_PRECISION: u32 = 11;

/// How often each symbol occurs.
pub(super) type Counts = [u32; SYMBOLS];

/// The slots of one symbol.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(4))]
pub(super) struct Share {
    pub(super) frequency: u16,
    pub(super) start: u16,
}

pub(super) struct Model {
    pub(super) precision: u32,
    /// They fill the slots, in order.
    pub(super) shares: [Share; SYMBOLS],
}

impl Model {
    /// Each symbol that occurs gets one slot, and the others are dealt out in proportion. Rounding
    /// the running total leaves none over, and is a prefix sum for a GPU.
    pub(super) fn fit(counts: &Counts, precision: u32) -> Self {
        let all: u32 = counts.iter().sum();
        let spare = (1 << precision) - counts.iter().filter(|&&count| count != 0).count() as u32;
        let mut shares = [Share::default(); SYMBOLS];
        let (mut start, mut kinds, mut total) = (0, 0, 0);
        for (share, &count) in shares.iter_mut().zip(counts).filter(|it| *it.1 != 0) {
            (kinds, total) = (kinds + 1, total + count);
            let end = (kinds + total * spare / all) as u16;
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

    pub(super) fn present(&self) -> impl Iterator<Item = (usize, &Share)> {
        self.shares.iter().enumerate().filter(|(_, share)| share.frequency != 0)
    }
}
