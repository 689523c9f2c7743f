//! Every vector version gives the bytes and the bits of the reference, whatever it is given.

use fastrand::Rng;
use unisono_codec::{BLOCK_LEN, Values, ValuesMut};

use crate::common::{
    Coder, GRADIENTS, all_lines, bits, finite_samples, noise, normal, spoilt, versions,
};

/// The reference comes first.
fn coders(line: &str, count: usize) -> Vec<Coder> {
    versions().map(|simd| Coder::new(line, simd, count)).collect()
}

fn assert_same_decoding(coders: &mut [Coder], bytes: &[u8]) {
    let (reference, others) = coders.split_first_mut().unwrap();
    let expected = reference.decode(bytes);
    for (level, coder) in others.iter_mut().enumerate() {
        let is_same = bits(&coder.decode(bytes)) == bits(&expected)
            && bits(&coder.memory) == bits(&reference.memory);
        assert!(is_same, "{:?} at level {level}, {} values", coder.configured, expected.len());
    }
}

#[test]
fn all_versions_encode_and_decode_alike() {
    let mut rng = Rng::with_seed(3);
    let lines = all_lines().into_iter().chain(["taco targetRange=464 saturate=false".into()]);
    for line in lines {
        for count in [rng.usize(1..32), rng.usize(32..600), rng.usize(600..BLOCK_LEN), BLOCK_LEN] {
            let mut coders = coders(&line, count);
            let mut samples = vec![spoilt(&mut rng, count)];
            samples.extend(finite_samples(&mut rng, count));
            for (kind, values) in samples.iter().enumerate() {
                let bytes = coders[0].encode(values);
                for (level, coder) in coders[1..].iter().enumerate() {
                    let is_same = coder.encode(values) == bytes;
                    assert!(is_same, "{line} at level {level}, {count} of kind {kind}");
                }
                assert_same_decoding(&mut coders, &bytes);
            }
        }
    }
}

#[test]
fn all_versions_decode_any_bytes_alike() {
    let mut rng = Rng::with_seed(4);
    for line in all_lines() {
        for _ in 0..20 {
            let mut coders = coders(&line, rng.usize(1..1200));
            for _ in 0..2 {
                let bytes = noise(&mut rng, coders[0].encoded_len());
                assert_same_decoding(&mut coders, &bytes);
            }
        }
    }
}

#[test]
fn decoding_into_sums_adds_what_decoding_gives() {
    let mut rng = Rng::with_seed(5);
    for line in all_lines() {
        let count = rng.usize(1..1200);
        let (values, before) = (spoilt(&mut rng, count), normal(&mut rng, count));
        for (mut fused, mut plain) in coders(&line, count).into_iter().zip(coders(&line, count)) {
            let (bytes, mut sums) = (plain.encode(&values), before.clone());
            fused.configured.codec.decode_and_add(&bytes, &mut fused.memory, &mut sums).unwrap();
            for ((sum, before), value) in sums.iter().zip(&before).zip(plain.decode(&bytes)) {
                assert!(*sum == before + value || (sum.is_nan() && value.is_nan()), "{line}");
            }
            assert_eq!(bits(&fused.memory), bits(&plain.memory), "{line}");
        }
    }
}

#[test]
fn a_wrong_length_is_an_error() {
    for line in [GRADIENTS, "sdp4bit subAdd=true", "taco"] {
        for mut coder in coders(line, 300) {
            let (right, codec) = (coder.encoded_len(), &coder.configured.codec);
            for len in [0, 1, right - 1, right + 1, 2 * right] {
                let (mut bytes, mut values) = (vec![0; len], [0.0; 300]);
                assert!(codec.encode(Values::F32(&values), &coder.memory, &mut bytes).is_err());
                assert!(codec.decode_and_add(&bytes, &mut coder.memory, &mut values).is_err());
                let refused = codec.decode(&bytes, &mut coder.memory, ValuesMut::F32(&mut values));
                let message = refused.unwrap_err().to_string();
                assert!(message.contains(&format!("has {len} bytes, not {right}")), "{message}");
            }
        }
    }
}
