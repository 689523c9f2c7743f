//! The codec on vector registers.
//!
//! Each step of a group waits for the one before it, with a square root and divisions between them.
//! So each step is done for a batch of groups, whose waits the CPU can overlap.

use super::fp8::Fp8;
use super::scheme::Scheme;
use crate::grouped::vector::{
    Fold, Packer, Register, Row, Unpacker, kernel, prefetch, prefetch_line, transform_across,
};
use crate::grouped::{Delivery, ROW_LEN};

/// A multiple of every group.
const BATCH_ROWS: usize = 32;
const BATCH_LEN: usize = BATCH_ROWS * ROW_LEN;

const SIGN: u32 = 1 << 31;
const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
/// From the lowest byte of a lane to the highest.
const TO_TOP: u32 = 24;

kernel! {
    pub(super) fn encode<V>(scheme: Scheme, values: &[f32], bytes: &mut [u8]) {
        let layout = scheme.layout(values.len());
        let (tiles, table) = bytes.split_at_mut(layout.code_bytes());
        let mut packer = Packer::new(layout, tiles);
        let (group_rows, batch_groups) = (scheme.group_len / ROW_LEN, BATCH_LEN / scheme.group_len);
        let mut rows = [Row::<V>::splat(0.0); BATCH_ROWS];
        let (mut gains, mut multipliers) = ([0.0; BATCH_ROWS], [0.0; BATCH_ROWS]);

        for (batch, values) in values.chunks(BATCH_LEN).enumerate() {
            let groups = batch_groups.min(layout.groups - batch * batch_groups);
            let rows = &mut rows[..groups * group_rows];
            for (gain, members) in gains.iter_mut().zip(values.chunks(scheme.group_len)) {
                *gain = scheme.gain(sum_of_squares::<V>(members), members.len());
            }
            for (index, row) in rows.iter_mut().enumerate() {
                prefetch_line(values, 2 * BATCH_LEN + index * ROW_LEN / 2);
                let gain = Row::splat(gains[index >> group_rows.ilog2()]);
                *row = (Row::load(values, index) * gain).transform();
            }
            transform_across(rows, group_rows);
            for (group, members) in rows.chunks_mut(group_rows).enumerate() {
                let scale = scheme.scale(peak(members));
                layout.set_scales(table, batch * batch_groups + group, [scale, gains[group]]);
                multipliers[group] = if scale.is_nan() {
                    members.fill(Row::splat(0.0));
                    0.0
                } else {
                    scheme.multiplier(scale)
                };
            }
            for (index, &row) in rows.iter().enumerate() {
                prefetch_line(values, 2 * BATCH_LEN + (BATCH_ROWS + index) * ROW_LEN / 2);
                let multiplier = Row::splat(multipliers[index >> group_rows.ilog2()]);
                packer.push(codes(scheme.fp8, row * multiplier));
            }
        }
        packer.finish();
    }
}

kernel! {
    pub(super) fn decode<V>(scheme: Scheme, bytes: &[u8], targets: &mut [f32], delivery: Delivery) {
        let layout = scheme.layout(targets.len());
        let (tiles, table) = bytes.split_at(layout.code_bytes());
        let mut unpacker = Unpacker::new(layout, tiles);
        let (group_rows, batch_groups) = (scheme.group_len / ROW_LEN, BATCH_LEN / scheme.group_len);
        let mut rows = [Row::<V>::splat(0.0); BATCH_ROWS];
        let (mut scales, mut factors) = ([0.0; BATCH_ROWS], [0.0; BATCH_ROWS]);

        for (batch, targets) in targets.chunks_mut(BATCH_LEN).enumerate() {
            let groups = batch_groups.min(layout.groups - batch * batch_groups);
            let rows = &mut rows[..groups * group_rows];
            for group in 0..groups {
                let [scale, gain] = layout.scales(table, batch * batch_groups + group);
                (scales[group], factors[group]) = (scale, scheme.normaliser / gain);
            }
            for (index, row) in rows.iter_mut().enumerate() {
                prefetch(targets, BATCH_LEN + index * ROW_LEN);
                let scale = Row::splat(scales[index >> group_rows.ilog2()]);
                *row = (values(scheme.fp8, unpacker.next_row()) * scale).transform();
            }
            transform_across(rows, group_rows);
            for (index, &row) in rows.iter().enumerate() {
                let factor = Row::splat(factors[index >> group_rows.ilog2()]);
                (row * factor).settle().deliver(delivery, targets, index);
            }
        }
    }
}

#[inline(always)]
fn sum_of_squares<V: Register>(members: &[f32]) -> f32 {
    let mut columns = Row::<V>::splat(0.0);
    for index in 0..members.len().div_ceil(ROW_LEN) {
        let row = Row::load(members, index);
        columns = columns + row * row;
    }
    columns.fold(Fold::Sum)
}

#[inline(always)]
fn peak<V: Register>(rows: &[Row<V>]) -> f32 {
    let mut columns = Row::splat(0.0);
    for row in rows {
        columns = columns.integer_max(row.abs());
    }
    columns.fold(Fold::Peak)
}

/// As [`Fp8::code`].
///
/// Adding a power of two whose last place is the spacing of the codes makes the adder round, for
/// subnormal codes too, and leaves the significand in the lowest bits of the sum.
#[inline(always)]
fn codes<V: Register>(fp8: Fp8, values: Row<V>) -> Row<V> {
    let dropped = MANTISSA_BITS - fp8.mantissa_bits;
    let magnitudes = values.abs().min(Row::splat(fp8.largest));
    let binades = (magnitudes & Row::splat(f32::INFINITY)).max(Row::splat(fp8.least_normal));
    // The exponent's bias rides along in the lowest byte. It is even, so it moves no tie.
    let bias = (fp8.least_normal.to_bits() >> dropped).wrapping_neg() & 0xFF;
    let shifters = binades.integer_add(Row::splat_bits(dropped << MANTISSA_BITS | bias));
    let unsigned = (magnitudes + shifters).integer_add(binades.shift_right(dropped));
    unsigned.shift_left(TO_TOP) | values & Row::splat_bits(SIGN)
}

/// As [`Fp8::value`], without the subnormal `f32` that some CPUs take a hundred cycles over.
///
/// Read as a normal one, a subnormal code gives the mean of its value and the least normal number.
/// Undoing that makes it smaller, and would make any other code larger.
#[inline(always)]
fn values<V: Register>(fp8: Fp8, codes: Row<V>) -> Row<V> {
    let fields = codes.abs().shift_right(TO_TOP + fp8.mantissa_bits - MANTISSA_BITS);
    let as_normal = fields.integer_add(Row::splat(fp8.least_normal / 2.0));
    let as_subnormal = as_normal.exact_mul_add(Row::splat(2.0), Row::splat(-fp8.least_normal));
    as_normal.min(as_subnormal) | codes & Row::splat_bits(SIGN)
}
