//! The checks of how a codec behaves, whatever its accuracy.

use fastrand::Rng;
use unisono_types::DataType;

use super::samples::{Shape, widened};
use super::trial::{Trial, case, caught};
use super::{Outcome, ensure};
use crate::BLOCK_LEN;

const DAMAGED_COPIES: usize = 24;

pub(super) fn lengths(trial: Trial) -> Outcome {
    crate::pinned::lengths(&*trial.format.configured.codec, trial.format.coded_type)?;
    trial.for_samples(|values, memory| {
        let most = trial.format.encoded_len(values.len());
        let len = trial.encode(&trial.stored(values), memory)?.len();
        ensure(len == most || trial.format.varies, || {
            format!("it wrote {len} bytes, but its length is fixed at {most}")
        })?;
        let now = trial.format.encoded_len(values.len());
        ensure(now == most, || format!("it asked for {most} bytes, and then for {now}"))
    })
}

pub(super) fn bounds(trial: Trial) -> Outcome {
    // Twice, in case that what strays is the junk itself.
    for junk in [trial.junk, !trial.junk] {
        let trial = Trial { junk, minds_bounds: true, ..trial };
        trial.for_samples(|values, memory| {
            let bytes = trial.encode(&trial.stored(values), memory)?;
            trial.decode(&bytes, memory, values.len())?;
            add_if_it_can(trial, &bytes, memory, values)
        })?;
    }
    Ok(())
}

/// Other junk shows an output that is not all written, and reading beyond an input. Another call in
/// between, and another thread, show state that is not in the memory.
pub(super) fn determinism(trial: Trial) -> Outcome {
    let other = trial.stored(&Shape::Spiky.values(trial.format.data_type, BLOCK_LEN));
    let again = Trial { junk: !trial.junk, ..trial };
    trial.for_samples(|values, memory| {
        let (count, values) = (values.len(), trial.stored(values));
        let bytes = trial.encode(&values, memory)?;
        let decoded = trial.decode(&bytes, memory, count)?;
        let repeat = || {
            again.round_trip(&other, &again.memory(BLOCK_LEN))?;
            let is_same = again.encode(&values, memory)? == bytes;
            ensure(is_same, || "encoding them again gave other bytes".into())?;
            let is_same = again.decode(&bytes, memory, count)? == decoded;
            ensure(is_same, || "decoding them again gave other values or memory".into())
        };
        std::thread::scope(|scope| {
            let beside = scope.spawn(|| caught(repeat));
            repeat().and(beside.join().expect("its panics are caught"))
        })
    })
}

pub(super) fn decode_and_add(trial: Trial) -> Outcome {
    let normal = Shape::Normal.values(DataType::F32, BLOCK_LEN);
    let check = |values: &[f32], memory: &[u8]| {
        let bytes = trial.encode(&trial.stored(values), memory)?;
        let decoded = trial.decode(&bytes, memory, values.len())?;
        // Adding to -0 shows every bit of a value, and adding to others a fused rounding.
        for sums in [&vec![-0.0; values.len()], &normal[..values.len()]] {
            let added = trial.try_decode_and_add(&bytes, memory, sums)?;
            let added = added.map_err(|error| format!("it failed: {error}"))?;
            let expected = widened(DataType::F32, &decoded.values).zip(sums).map(|it| it.1 + it.0);
            for (index, (sum, expected)) in
                widened(DataType::F32, &added.values).zip(expected).enumerate()
            {
                let is_same =
                    sum.to_bits() == expected.to_bits() || sum.is_nan() && expected.is_nan();
                ensure(is_same, || format!("sum {index} is {sum:?}, and not {expected:?}"))?;
            }
            ensure(added.memory == decoded.memory, || "it left other memory than decoding".into())?;
        }
        Ok(decoded.memory)
    };
    trial.for_samples(|values, memory| {
        let mut next = normal[..values.len()].to_vec();
        next[values.len() / 2] = f32::INFINITY;
        let memory = check(values, memory)?;
        case("in the next call, with an infinity", || check(&next, &memory).map(drop))
    })
}

pub(super) fn damage(trial: Trial) -> Outcome {
    let (trial, random) = (Trial { minds_bounds: true, ..trial }, &mut Rng::with_seed(0));
    trial.for_samples(|values, memory| {
        // A stray write of the encoder is for another check to find.
        let sound = Trial { minds_bounds: false, ..trial }.encode(&trial.stored(values), memory)?;
        let most = trial.format.encoded_len(values.len());
        for copy in 0..DAMAGED_COPIES {
            let (how, mut bytes) = match copy {
                0 => ("zeros", vec![0; most]),
                1 => ("ones", vec![0xff; most]),
                2..6 => ("random bytes", (0..most).map(|_| random.u8(..)).collect()),
                _ => ("damaged bytes", damaged(&sound, random)),
            };
            let is_resized = trial.format.varies && copy % 3 == 2;
            if is_resized {
                let reach = 1 << random.u32(..16);
                bytes.resize(random.usize(..=most.min(reach)), 0);
            }
            case(format_args!("{} {how}", bytes.len()), || {
                trial.try_decode(&bytes, memory, values.len()).map(drop)?;
                add_if_it_can(trial, &bytes, memory, values)
            })?;
        }
        Ok(())
    })
}

/// Mostly near the start, where headers and tables are.
fn damaged(sound: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    for _ in 0..random.usize(1..=4).min(bytes.len()) {
        let reach = bytes.len().min(1 << random.u32(2..17));
        bytes[random.usize(..reach)] ^= random.u8(1..);
    }
    bytes
}

/// Only for what it does beside the sums.
fn add_if_it_can(trial: Trial, bytes: &[u8], memory: &[u8], sums: &[f32]) -> Outcome {
    match trial.format.coded_type {
        DataType::F32 => trial.try_decode_and_add(bytes, memory, sums).map(drop),
        _ => Ok(()),
    }
}
