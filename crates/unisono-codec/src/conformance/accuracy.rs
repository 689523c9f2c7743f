//! The checks of what comes back.

use fastrand::Rng;

use super::samples::{Shape, normal, rounded, widened};
use super::trial::{Trial, case};
use super::{Outcome, ensure};
use crate::BLOCK_LEN;

const NON_FINITE: [f32; 3] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];

pub(super) fn error_bound(trial: Trial) -> Outcome {
    trial.for_samples(|values, memory| within_bound(trial, values, memory).map(drop))?;
    // Near overflow a codec may promise nothing, but not everywhere.
    let values = Shape::Normal.values(trial.format.data_type, BLOCK_LEN);
    let bound = bound(trial, &values, &trial.memory(BLOCK_LEN));
    ensure(bound.is_finite(), || format!("its bound for normal values is {bound}"))
}

pub(super) fn any_count(trial: Trial) -> Outcome {
    let values = Shape::Normal.values(trial.format.data_type, BLOCK_LEN);
    // An odd step meets every remainder of the small powers of two.
    for count in (1..260).chain((260..BLOCK_LEN).step_by(127)).chain([BLOCK_LEN - 1, BLOCK_LEN]) {
        let check = || within_bound(trial, &values[..count], &trial.memory(count));
        case(format_args!("{count} normal values"), check)?;
    }
    Ok(())
}

pub(super) fn non_finite(trial: Trial) -> Outcome {
    // The last has only its lowest bit to tell it from an infinity.
    let specials = NON_FINITE.into_iter().chain([-f32::NAN, f32::from_bits(0x7f80_0001)]);
    for special in specials {
        for (count, index) in [(1, 0), (1001, 0), (1001, 1000), (BLOCK_LEN, 4321)] {
            for shape in [Shape::Normal, Shape::Zero] {
                let mut values = shape.values(trial.format.data_type, count);
                values[index] = special;
                case(format_args!("{special} at {index} of {count} {shape} values"), || {
                    let decoded = trial.round_trip(&trial.stored(&values), &trial.memory(count))?;
                    let value = widened(trial.format.coded_type, &decoded.values).nth(index);
                    value
                        .filter(|it| it.is_finite())
                        .map_or(Ok(()), |it| Err(format!("it became {it}")))
                })?;
            }
        }
    }
    Ok(())
}

pub(super) fn lossless(trial: Trial) -> Outcome {
    let size = trial.format.coded_type.size();
    let is_exact = |values: &[u8], memory: &[u8]| {
        let decoded = trial.round_trip(values, memory)?.values;
        let changed = values.iter().zip(decoded).position(|(&given, decoded)| given != decoded);
        changed.map_or(Ok(()), |byte| Err(format!("value {} has changed", byte / size)))
    };
    trial.for_samples(|values, memory| is_exact(&trial.stored(values), memory))?;

    // Every value of a 16-bit type, and as many upper halves of an `f32`.
    let mut random = Rng::with_seed(0);
    let pattern = |upper: u16| (u32::from(upper) << 16 | u32::from(random.u16(..))).to_le_bytes();
    let patterns = (0..=u16::MAX).map(pattern).flat_map(|word| word.into_iter().skip(4 - size));
    let patterns: Vec<_> = patterns.collect();
    patterns.chunks(BLOCK_LEN * size).try_for_each(|values| {
        case("all bit patterns", || is_exact(values, &trial.memory(BLOCK_LEN)))
    })
}

/// Weights that drift, jump and overflow once, as they do in training.
pub(super) fn memory(trial: Trial) -> Outcome {
    let (data_type, random) = (trial.format.data_type, &mut Rng::with_seed(0));
    for count in [1001, BLOCK_LEN] {
        let (mut values, mut memory) =
            (Shape::Normal.values(data_type, count), trial.memory(count));
        for (call, step) in [0.0, 0.01, 0.01, 0.0, 100.0, 0.01, 0.01].into_iter().enumerate() {
            values = rounded(data_type, values.iter().map(|value| value + step * normal(random)));
            let check = || within_bound(trial, &values, &memory);
            memory = case(format_args!("call {call} on {count} drifting values"), check)?;
        }
        for special in NON_FINITE {
            let mut spoilt = values.clone();
            spoilt[count / 2] = special;
            memory = case(format_args!("{count} values in the call after a {special}"), || {
                let memory = trial.round_trip(&trial.stored(&spoilt), &memory)?.memory;
                let bound = bound(trial, &values, &memory);
                ensure(bound.is_finite(), || format!("its bound is {bound}"))?;
                within_bound(trial, &values, &memory)
            })?;
        }
    }
    Ok(())
}

/// Returns the memory afterwards.
fn within_bound(trial: Trial, values: &[f32], memory: &[u8]) -> Outcome<Vec<u8>> {
    let decoded = trial.round_trip(&trial.stored(values), memory)?;
    let pairs = values.iter().zip(widened(trial.format.coded_type, &decoded.values));
    let squares = pairs.map(|(&given, decoded)| (f64::from(given) - f64::from(decoded)).powi(2));
    let (error, bound) = (squares.sum::<f64>().sqrt(), bound(trial, values, memory));
    let is_within = error <= bound || bound == f64::INFINITY;
    ensure(is_within, || format!("the error is {error:.4e}, and its bound {bound:.4e}"))?;
    Ok(decoded.memory)
}

fn bound(trial: Trial, values: &[f32], memory: &[u8]) -> f64 {
    let memory: Vec<_> = widened(unisono_types::DataType::F32, memory).collect();
    trial.codec.error_bound(values, &memory)
}
