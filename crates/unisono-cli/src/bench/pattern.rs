//! The data that ranks contribute, and what a reduction of it must give.
//!
//! Every partial result is exact in the element type, so the answer has the same bits whatever the
//! order of the reduction and wherever it rounds. Only an average's last division rounds. Compressed
//! calls get normally distributed data instead, for which codecs are made.

use bytemuck::Pod;
use unisono::{DataType, Element, Op};

use super::number::{Float, Format, Integer};
use super::operation::Reduction;

/// The data repeats after this many elements, so that filling is copying and checking is
/// comparing. It is prime, so a tile that lands in another tile's place still shows.
pub(super) const PERIOD: usize = 4093;

/// Where an element of the output comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Rank(usize),
    AllRanks,
}

pub(super) struct Pattern {
    format: Format,
    reduction: Option<Reduction>,
    ranks: usize,
    seed: u64,
    pub(super) is_normal: bool,
}

impl Pattern {
    /// Calls with different seeds get different data, so one cannot pass on another's leftovers.
    pub(super) fn new(
        data_type: DataType,
        reduction: Option<Reduction>,
        ranks: usize,
        seed: u64,
    ) -> Self {
        Self {
            format: Format::of(data_type),
            reduction,
            ranks,
            seed: scramble(seed),
            is_normal: false,
        }
    }

    /// The `len` elements from position `start`.
    pub(super) fn elements<T: Pod>(&self, origin: Origin, start: usize, len: usize) -> Vec<T> {
        let element = |position: usize| from_bits(self.bits(origin, position % PERIOD));
        let mut elements: Vec<T> = (start..start + len.min(PERIOD)).map(element).collect();
        while elements.len() < len {
            elements.extend_from_within(..PERIOD.min(len - elements.len()));
        }
        elements
    }

    /// That of normally distributed data.
    pub(super) fn mean_square(&self, origin: Origin) -> f64 {
        let of_sum = || (0..self.ranks).map(|rank| self.weight(rank).pow(2) as f64).sum::<f64>();
        match (origin, self.reduction) {
            (Origin::Rank(_), _) => 1.0,
            (_, Some(Reduction::Avg)) => 1.0 / self.ranks as f64,
            _ => of_sum(),
        }
    }

    /// The operator as `rank` passes it.
    pub(super) fn op<T: Element>(&self, rank: usize) -> Op {
        match self.reduction {
            None | Some(Reduction::Sum) => Op::Sum,
            Some(Reduction::Prod) => Op::Prod,
            Some(Reduction::Max) => Op::Max,
            Some(Reduction::Min) => Op::Min,
            Some(Reduction::Avg) => Op::Avg,
            Some(Reduction::And) => Op::BitAnd,
            Some(Reduction::Or) => Op::BitOr,
            Some(Reduction::Xor) => Op::BitXor,
            Some(Reduction::MulSum) => Op::pre_mul_sum::<T>(from_bits(match self.format {
                Format::Integer(_) => self.weight(rank),
                Format::Float(float) => float.encode(self.weight(rank) as f64),
            })),
        }
    }

    fn bits(&self, origin: Origin, position: usize) -> u64 {
        match (self.format, origin) {
            (Format::Integer(_), Origin::Rank(rank)) => self.integer(rank, position),
            (Format::Integer(integer), Origin::AllRanks) => self.reduce_integers(integer, position),
            (Format::Float(float), Origin::Rank(rank)) => {
                float.encode(self.float(float, rank, position))
            }
            (Format::Float(float), Origin::AllRanks) => {
                float.encode(self.reduce_floats(float, position))
            }
        }
    }

    fn integer(&self, rank: usize, position: usize) -> u64 {
        let noise = self.noise(rank, position);
        // Random operands would drive each of these to a constant.
        match self.reduction {
            Some(Reduction::Prod) => noise | 1,
            Some(Reduction::And) if self.turn(rank, position) > 1 => u64::MAX,
            Some(Reduction::Or) if self.turn(rank, position) > 1 => 0,
            _ => noise,
        }
    }

    fn reduce_integers(&self, integer: Integer, position: usize) -> u64 {
        let values = (0..self.ranks).map(|rank| {
            integer.decode(self.integer(rank, position).wrapping_mul(self.weight(rank)))
        });
        let result = match self.reduction {
            Some(Reduction::Prod) => values.reduce(i128::wrapping_mul),
            Some(Reduction::Max) => values.max(),
            Some(Reduction::Min) => values.min(),
            Some(Reduction::And) => values.reduce(|a, b| a & b),
            Some(Reduction::Or) => values.reduce(|a, b| a | b),
            Some(Reduction::Xor) => values.reduce(|a, b| a ^ b),
            Some(Reduction::Avg) => {
                Some(integer.decode(values.sum::<i128>() as u64) / self.ranks as i128)
            }
            _ => Some(values.sum()),
        };
        result.unwrap_or(0) as u64
    }

    fn float(&self, float: Float, rank: usize, position: usize) -> f64 {
        let noise = self.noise(rank, position);
        if self.is_normal {
            let [u, v] =
                [noise >> 32, noise & 0xffff_ffff].map(|it| (it as f64 + 0.5) / 2f64.powi(32));
            let normal = (-2.0 * u.ln()).sqrt() * (std::f64::consts::TAU * v).cos();
            return float.value(&float.encode(normal).to_le_bytes());
        }
        let (sign, noise) = (if noise & 1 == 0 { 1.0 } else { -1.0 }, noise >> 1);
        let turn = self.turn(rank, position) as u64;
        let magnitude = match self.reduction {
            Some(Reduction::Sum | Reduction::Avg | Reduction::MulSum) => {
                // The magnitudes together stay exact. If that leaves too little for every rank
                // to have some, they take turns.
                let budget = float.exact_limit() / self.weight(0);
                let contributors = (budget / 2).min(self.ranks as u64);
                if turn >= contributors {
                    return 0.0;
                }
                (1 + noise % (budget / contributors)) as f64
            }
            Some(Reduction::Prod) => match turn {
                0 => (1 + noise % 7) as f64,
                1..=3 => [0.5, 2.0][noise as usize % 2],
                _ => 1.0,
            },
            _ => (1 + noise % float.exact_limit()) as f64,
        };
        sign * magnitude
    }

    fn reduce_floats(&self, float: Float, position: usize) -> f64 {
        let values = (0..self.ranks)
            .map(|rank| self.float(float, rank, position) * self.weight(rank) as f64);
        match self.reduction {
            Some(Reduction::Prod) => values.product(),
            Some(Reduction::Max) => values.fold(f64::MIN, f64::max),
            Some(Reduction::Min) => values.fold(f64::MAX, f64::min),
            Some(Reduction::Avg) => float.divide(values.sum(), self.ranks),
            _ => values.sum(),
        }
    }

    /// The scalar of a pre-multiplied sum, which is largest on rank 0. Otherwise 1.
    fn weight(&self, rank: usize) -> u64 {
        if self.reduction == Some(Reduction::MulSum) { 2 - rank as u64 % 2 } else { 1 }
    }

    /// The rank's place in an order that rotates from one position to the next.
    fn turn(&self, rank: usize, position: usize) -> usize {
        (rank + position) % self.ranks
    }

    fn noise(&self, rank: usize, position: usize) -> u64 {
        scramble(self.seed.wrapping_add((rank * PERIOD + position) as u64))
    }
}

/// SplitMix64.
fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

fn from_bits<T: Pod>(bits: u64) -> T {
    bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use clap::ValueEnum;
    use unisono::bf16;

    use super::*;

    #[test]
    fn rounding_at_every_step_in_any_order_gives_the_expected_bits() {
        let add: fn(bf16, bf16) -> bf16 = |a, b| a + b;
        for (reduction, combine) in [(Reduction::Sum, add), (Reduction::Prod, |a, b| a * b)] {
            for ranks in [1, 3, 17, 300] {
                let pattern = Pattern::new(DataType::Bf16, Some(reduction), ranks, 7);
                for position in 0..200 {
                    let element = |origin| pattern.elements::<bf16>(origin, position, 1)[0];
                    let inputs = || (0..ranks).map(|rank| element(Origin::Rank(rank)));
                    let expected = Some(element(Origin::AllRanks));
                    assert_eq!(inputs().reduce(combine), expected);
                    assert_eq!(inputs().rev().reduce(combine), expected);
                }
            }
        }
    }

    #[test]
    fn no_result_is_the_same_everywhere() {
        for &data_type in DataType::ALL {
            for &op in Reduction::value_variants().iter().filter(|op| op.accepts(data_type)) {
                let pattern = Pattern::new(data_type, Some(op), 17, 0);
                let results: HashSet<_> =
                    (0..500).map(|position| pattern.bits(Origin::AllRanks, position)).collect();
                assert!(results.len() > 2, "{data_type} {op:?}");
            }
        }
    }

    #[test]
    fn data_depends_on_rank_position_and_seed() {
        let data = |rank, start, seed| {
            Pattern::new(DataType::U8, None, 2, seed).elements::<u8>(Origin::Rank(rank), start, 64)
        };
        let all = [data(0, 0, 0), data(1, 0, 0), data(0, 4096, 0), data(0, 0, 1)];
        assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
    }
}
