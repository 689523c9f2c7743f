//! The plain statement of the codec, a value at a time.

use super::scheme::Scheme;
use crate::grouped::{Delivery, ROW_LEN, Scales, hadamard, norm, peak, settle};

pub(super) fn encode(scheme: Scheme, values: &[f32], bytes: &mut [u8]) {
    let layout = scheme.layout(values.len());
    let (tiles, table) = bytes.split_at_mut(layout.code_bytes());
    tiles.fill(0);
    for (group, members) in values.chunks(scheme.group_len).enumerate() {
        let ([scale, gain], coefficients) = analyse(scheme, members);
        layout.set_scales(table, group, [scale, gain]);
        if !scale.is_nan() {
            for (index, coefficient) in (group * scheme.group_len..).zip(coefficients) {
                layout.set_code(tiles, index, scheme.fp8.code(coefficient));
            }
        }
    }
}

pub(super) fn decode(scheme: Scheme, bytes: &[u8], targets: &mut [f32], delivery: Delivery) {
    let layout = scheme.layout(targets.len());
    let (tiles, table) = bytes.split_at(layout.code_bytes());
    for (group, members) in targets.chunks_mut(scheme.group_len).enumerate() {
        let [scale, gain] = layout.scales(table, group);
        let coefficient = |index| scheme.fp8.value(layout.code(tiles, index)) * scale;
        let indices = (group * scheme.group_len..).take(scheme.group_len);
        let mut amplified: Vec<_> = indices.map(coefficient).collect();
        hadamard::transform(&mut amplified);
        for (target, value) in members.iter_mut().zip(amplified) {
            delivery.apply(target, settle(value * (scheme.normaliser / gain)));
        }
    }
}

/// Half the spacing of the codes around each coefficient, and what `f32` arithmetic can add.
pub(super) fn error_bound(scheme: Scheme, values: &[f32]) -> f64 {
    /// Sixty-four roundings. A value meets at most thirty.
    const OF_THE_VALUES: f64 = 1.0 / (1 << 18) as f64;
    /// Twice the least subnormal. A product that underflows is off by a quarter of this.
    const UNDERFLOW: f64 = f32::from_bits(2) as f64;

    let squared = |members: &[f32]| {
        let (scales, coefficients) = analyse(scheme, members);
        let [scale, gain] = scales.map(f64::from);
        let errors = coefficients.iter().map(|it| scheme.fp8.error_bound(it.abs()).powi(2));
        let quantisation = errors.sum::<f64>().sqrt() * scale / gain;
        let underflow = UNDERFLOW * (scheme.group_len as f64).sqrt() * (1.0 + gain.recip());
        if scale.is_nan() { f64::INFINITY } else { (quantisation + underflow).powi(2) }
    };
    let total: f64 = values.chunks(scheme.group_len).map(squared).sum();
    total.sqrt() + OF_THE_VALUES * norm(values)
}

/// The scale and the gain of a group, and its coefficients as they are before rounding.
fn analyse(scheme: Scheme, members: &[f32]) -> (Scales, Vec<f32>) {
    let gain = scheme.gain(sum_of_squares(members), members.len());
    let mut coefficients: Vec<_> = members.iter().map(|value| value * gain).collect();
    coefficients.resize(scheme.group_len, 0.0);
    hadamard::transform(&mut coefficients);
    let scale = scheme.scale(peak(&coefficients));
    coefficients.iter_mut().for_each(|coefficient| *coefficient *= scheme.multiplier(scale));
    ([scale, gain], coefficients)
}

/// Adds down each column, and then folds the columns in half until one is left.
fn sum_of_squares(members: &[f32]) -> f32 {
    let mut columns = [0.0; ROW_LEN];
    for (index, value) in members.iter().enumerate() {
        columns[index % ROW_LEN] += value * value;
    }
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|column| columns[column] += columns[column + half]);
    }
    columns[0]
}
