//! How large the error is, and that the stated bound holds.

use fastrand::Rng;
use unisono_codec::BLOCK_LEN;

use crate::common::{
    Coder, GRADIENTS, all_lines, distance, finite_samples, norm, normal, spoilt, versions,
};

#[test]
fn normal_data_has_the_known_error_and_a_bound_within_twice_that() {
    let values = normal(&mut Rng::with_seed(1), BLOCK_LEN);
    for (line, known) in [
        ("sdp4bit groupCount=128", 4e-5),
        ("sdp4bit groupCount=128 quantBits=4", 1.3e-2),
        ("sdp4bit groupCount=128 quantBits=4 quantType=Asymmetric", 1.1e-2),
        ("sdp4bit subAdd=true", 6.5e-5),
        (GRADIENTS, 1.3e-2),
        ("taco", 7e-4),
        ("taco fp8Format=E5M2", 2.7e-3),
    ] {
        let mut coder = Coder::best(line, BLOCK_LEN);
        let bound = coder.error_bound(&values);
        let error = distance(&coder.round_trip(&values), &values);
        let level = (error / norm(&values)).powi(2);
        assert!((0.85..1.15).contains(&(level / known)), "{line}: {level:e}");
        assert!((error..2.0 * error).contains(&bound), "{line}: {error} against {bound}");
    }
}

#[test]
fn finite_data_of_any_size_decodes_within_a_finite_bound() {
    let mut rng = Rng::with_seed(2);
    for count in [1, 33, 700] {
        let samples = finite_samples(&mut rng, count);
        for line in all_lines() {
            // One coder for all, so that its memory goes from one extreme to the other.
            let mut coder = Coder::best(&line, count);
            for (kind, values) in samples.iter().enumerate() {
                let bound = coder.error_bound(values);
                let error = distance(&coder.round_trip(values), values);
                let holds = error <= bound && bound.is_finite();
                assert!(holds, "{line}, {count} of kind {kind}: {error:e} against {bound:e}");
            }
        }
    }
}

#[test]
fn zeros_stay_zeros() {
    let values: Vec<_> = (0..300).map(|index| if index % 3 == 0 { -0.0 } else { 0.0 }).collect();
    for line in all_lines() {
        assert_eq!(Coder::best(&line, 300).round_trip(&values), values, "{line}");
    }
}

#[test]
fn what_is_not_finite_spoils_its_own_group_and_no_other() {
    let values = spoilt(&mut Rng::with_seed(10), 2000);
    for (line, group_len) in [
        (GRADIENTS, 128),
        ("sdp4bit groupCount=50 quantType=Asymmetric", 50),
        ("sdp4bit groupCount=64 quantType=Asymmetric hadamard=true subAdd=true", 64),
        ("taco groupSize=32 fp8Format=E5M2", 32),
        ("taco", 128),
    ] {
        let decoded = Coder::best(line, 2000).round_trip(&values);
        for (group, decoded) in values.chunks(group_len).zip(decoded.chunks(group_len)) {
            let is_finite = group.iter().all(|value| value.is_finite());
            let is_right =
                |it: &f32| if is_finite { it.is_finite() } else { it.to_bits() == 0x7FC0_0000 };
            assert!(decoded.iter().all(is_right), "{line}: {decoded:?}");
        }
    }
}

#[test]
fn a_call_that_is_not_finite_leaves_the_memory_as_it_was() {
    let mut rng = Rng::with_seed(11);
    for simd in versions() {
        let mut coder = Coder::new("sdp4bit subAdd=true", simd, 1000);
        let held = coder.round_trip(&normal(&mut rng, 1000));
        assert!(coder.round_trip(&spoilt(&mut rng, 1000)).iter().all(|value| value.is_nan()));
        assert_eq!(coder.memory, held);
    }
}

#[test]
fn differences_follow_drifting_weights_without_building_up_error() {
    let mut rng = Rng::with_seed(12);
    let mut weights = normal(&mut rng, 1000);
    let mut coder = Coder::best("sdp4bit quantBits=4 subAdd=true", 1000);
    for step in 0..200 {
        weights.iter_mut().zip(normal(&mut rng, 1000)).for_each(|(it, change)| *it += change / 1e3);
        let error = distance(&coder.round_trip(&weights), &weights) / norm(&weights);
        assert!(step < 5 || error < 2e-4, "{error:e} at step {step}");
    }
}

#[test]
fn a_coefficient_beyond_the_format_is_clipped_or_spoils_its_group() {
    let values = normal(&mut Rng::with_seed(13), 128);
    let is_finite = |keys: &str| {
        let decoded = Coder::best(&format!("taco {keys}"), 128).round_trip(&values);
        decoded.iter().any(|value| value.is_finite())
    };
    for (format, rounds_down, overflows) in [("E4M3", 463, 465), ("E5M2", 61400, 61500)] {
        assert!(is_finite(&format!("fp8Format={format} targetRange={overflows}")));
        assert!(is_finite(&format!("fp8Format={format} targetRange={rounds_down} saturate=false")));
        assert!(!is_finite(&format!("fp8Format={format} targetRange={overflows} saturate=false")));
    }
}
