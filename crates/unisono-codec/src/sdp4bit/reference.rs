//! The plain statement of the codec, a value at a time.

use super::scheme::Scheme;
use crate::grouped::{Delivery, ROW_LEN, Scales, hadamard, norm, settle};

pub(super) fn encode(scheme: Scheme, values: &[f32], memory: &[f32], bytes: &mut [u8]) {
    let layout = scheme.layout(values.len());
    let (tiles, table) = bytes.split_at_mut(layout.code_bytes());
    tiles.fill(0);
    let coefficients = coefficients(scheme, values, memory);
    for (group, members) in coefficients.chunks(scheme.group_len).enumerate() {
        let [step, centre] = scales(scheme, members);
        layout.set_scales(table, group, [step, centre]);
        for (index, coefficient) in (group * scheme.group_len..).zip(members) {
            // A NaN becomes the code 0.
            let code = ((coefficient - centre) * step.recip()).round_ties_even() as i8;
            layout.set_code(tiles, index, code as u8);
        }
    }
}

pub(super) fn decode(
    scheme: Scheme,
    bytes: &[u8],
    memory: &mut [f32],
    targets: &mut [f32],
    delivery: Delivery,
) {
    let layout = scheme.layout(targets.len());
    let (tiles, table) = bytes.split_at(layout.code_bytes());
    let coefficient = |index| {
        let [step, centre] = layout.scales(table, index / scheme.group_len);
        f32::from(layout.code(tiles, index) as i8 >> (8 - scheme.bits)) * step + centre
    };
    let mut shrunk: Vec<_> = (0..scheme.coefficients(targets.len())).map(coefficient).collect();
    if scheme.is_transformed {
        shrunk.chunks_mut(ROW_LEN).for_each(hadamard::transform);
    }
    for (index, (target, mut shrunk)) in targets.iter_mut().zip(shrunk).enumerate() {
        if scheme.is_difference {
            shrunk += memory[index] * scheme.headroom().recip();
        }
        let value = settle(shrunk * scheme.headroom());
        if scheme.is_difference && !value.is_nan() {
            memory[index] = value;
        }
        delivery.apply(target, value);
    }
}

/// Half a step for each coefficient, and what `f32` arithmetic can add to that.
pub(super) fn error_bound(scheme: Scheme, values: &[f32], memory: &[f32]) -> f64 {
    /// Four roundings of up to 127 steps, and any underflow, as a share of half a step.
    const OF_THE_STEP: f64 = 1.0 / (1 << 12) as f64;
    /// Sixteen roundings. A value meets at most thirteen outside the quantiser.
    const OF_THE_VALUES: f64 = 1.0 / (1 << 20) as f64;

    let squared = |members: &[f32]| {
        members.len() as f64 * (f64::from(scales(scheme, members)[0]) / 2.0).powi(2)
    };
    let total: f64 =
        coefficients(scheme, values, memory).chunks(scheme.group_len).map(squared).sum();
    let spread = if scheme.is_transformed { ROW_LEN as f64 } else { 1.0 };
    let quantisation = f64::from(scheme.headroom()) * (spread * total).sqrt();
    quantisation * (1.0 + OF_THE_STEP) + OF_THE_VALUES * (norm(values) + norm(memory))
}

/// What is quantised.
fn coefficients(scheme: Scheme, values: &[f32], memory: &[f32]) -> Vec<f32> {
    let mut shrunk: Vec<_> = values.iter().map(|value| value * scheme.shrinkage()).collect();
    if scheme.is_difference {
        shrunk.iter_mut().zip(memory).for_each(|(value, held)| *value -= held * scheme.shrinkage());
    }
    shrunk.resize(scheme.coefficients(values.len()), 0.0);
    if scheme.is_transformed {
        shrunk.chunks_mut(ROW_LEN).for_each(hadamard::transform);
    }
    shrunk
}

fn scales(scheme: Scheme, members: &[f32]) -> Scales {
    // In this order a NaN is at one end or the other.
    let least = members.iter().copied().min_by(f32::total_cmp);
    let greatest = members.iter().copied().max_by(f32::total_cmp);
    scheme.scales(least.unwrap_or(0.0), greatest.unwrap_or(0.0))
}
