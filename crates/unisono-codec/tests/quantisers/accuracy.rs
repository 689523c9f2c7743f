//! How large the error is, and that the stated bound holds.

use fastrand::Rng;
use unisono_codec::BLOCK_LEN;

use crate::common::{Coder, GRADIENTS, all_lines, distance, finite_samples, norm, normal};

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
