//! The Hadamard transform on rows, stage for stage as in [`crate::grouped::hadamard`].

use super::{Register, Row};
use crate::grouped::ROW_LEN;

/// For each stage within a register, -1 in the lanes that take a difference.
const SIGNS: [[f32; ROW_LEN]; 4] = [signs(1), signs(2), signs(4), signs(8)];

const fn signs(distance: usize) -> [f32; ROW_LEN] {
    let (mut signs, mut lane) = ([1.0; ROW_LEN], distance);
    while lane < ROW_LEN {
        signs[lane] = -1.0;
        lane = (lane + 1) | distance;
    }
    signs
}

impl<V: Register> Row<V> {
    /// The five stages that stay within a row.
    #[inline(always)]
    pub(crate) fn transform(mut self) -> Self {
        for (stage, &signs) in SIGNS[..V::LANES.ilog2() as usize].iter().enumerate() {
            let signs = Self::new(signs).0[0];
            for index in 0..Self::REGISTERS {
                let own = self.0[index];
                self.0[index] = own.exact_mul_add(signs, own.exchange(1 << stage));
            }
        }
        for stage in 0..Self::REGISTERS.ilog2() {
            let before = self.0;
            for index in 0..Self::REGISTERS {
                let (own, other) = (before[index], before[index ^ 1 << stage]);
                self.0[index] =
                    if index & 1 << stage == 0 { own.add(other) } else { other.sub(own) };
            }
        }
        self
    }
}

/// The remaining stages, for groups of `group_rows` rows that have each been transformed.
#[inline(always)]
pub(crate) fn transform_across<V: Register>(rows: &mut [Row<V>], group_rows: usize) {
    let mut distance = 1;
    // Two stages at once halve the loads and stores.
    while 4 * distance <= group_rows {
        for quartet in 0..rows.len() / 4 {
            let first = 4 * quartet - 3 * (quartet & (distance - 1));
            let [a, b, c, d] =
                [first, first + distance, first + 2 * distance, first + 3 * distance];
            let (ab, cd) = (butterfly(rows[a], rows[b]), butterfly(rows[c], rows[d]));
            (rows[a], rows[c]) = butterfly(ab.0, cd.0);
            (rows[b], rows[d]) = butterfly(ab.1, cd.1);
        }
        distance *= 4;
    }
    if distance < group_rows {
        for pair in 0..rows.len() / 2 {
            let low = 2 * pair - (pair & (distance - 1));
            (rows[low], rows[low + distance]) = butterfly(rows[low], rows[low + distance]);
        }
    }
}

#[inline(always)]
fn butterfly<V: Register>(low: Row<V>, high: Row<V>) -> (Row<V>, Row<V>) {
    (low + high, low - high)
}
