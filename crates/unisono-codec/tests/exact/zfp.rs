use fastrand::Rng;
use unisono_codec::BLOCK_LEN;
use unisono_types::DataType;

use crate::library::RealZfp;
use crate::support::{
    Block, awkward, configure, decode, digest, encode, fixed, levels, normal, spoilt, zfp,
};

#[test]
fn finite_values_get_the_stream_and_the_values_of_the_library() {
    let Some(library) = RealZfp::load() else { return };
    let mut rng = Rng::with_seed(1);
    for rate in 1..=64 {
        for count in (1..=9).chain([127, 128, 129, rng.usize(130..BLOCK_LEN), BLOCK_LEN]) {
            let mut values = awkward(&mut rng, count);
            if cfg!(not(target_arch = "x86_64")) {
                // What the library makes of a quad below 2^-98 depends on the CPU.
                values.iter_mut().filter(|it| it.abs() < 1e-29).for_each(|it| *it = 0.0);
            }
            let (stream, expected) = library.round_trip(rate, &values);
            let (block, expected) = (Block::wide(&values), Block::wide(&expected));
            for simd in levels() {
                let (codec, case) = (zfp(rate, simd), format!("{count} at rate {rate}, {simd:?}"));
                let bytes = encode(&codec, &block);
                assert!(bytes.starts_with(&stream), "{case}");
                assert!(bytes[stream.len()..].iter().all(|&byte| byte == 0), "{case}");
                assert!(decode(&codec, &bytes, &block).unwrap() == expected, "{case}");
            }
        }
    }
}

#[test]
fn every_level_encodes_decodes_and_adds_like_the_reference() {
    let mut rng = Rng::with_seed(6);
    for rate in 1..=64 {
        for count in [rng.usize(1..9), 2048, rng.usize(2049..=BLOCK_LEN)] {
            let (block, before) = (Block::wide(&spoilt(&mut rng, count)), normal(&mut rng, count));
            let bytes = encode(&zfp(rate, None), &block);
            let decoded = decode(&zfp(rate, None), &bytes, &block).unwrap();
            let added: Vec<_> = before.iter().zip(decoded.floats()).map(|(a, b)| a + b).collect();
            for simd in levels() {
                let (codec, case) = (zfp(rate, simd), format!("{count} at rate {rate}, {simd:?}"));
                assert!(encode(&codec, &block) == bytes, "{case}");
                assert!(decode(&codec, &bytes, &block).unwrap() == decoded, "{case}");
                let mut sums = before.clone();
                codec.codec.decode_and_add(&bytes, &mut [], &mut sums).unwrap();
                assert!(Block::wide(&sums) == Block::wide(&added), "{case}");
            }
        }
    }
}

#[test]
fn a_quad_that_is_not_finite_decodes_to_nan_and_harms_no_other() {
    for (rate, bad) in [(1, f32::NAN), (8, f32::INFINITY), (64, f32::NEG_INFINITY)] {
        for at in [0, 6, 2047, 2048, 2100] {
            let (codec, mut values) = (zfp(rate, None), fixed(2101));
            let mut expected = round_trip(rate, &values);
            expected.chunks_mut(4).nth(at / 4).unwrap().fill(f32::NAN);
            values[at] = bad;
            let block = Block::wide(&values);
            let decoded = decode(&codec, &encode(&codec, &block), &block).unwrap();
            assert!(decoded == Block::wide(&expected), "{bad} at {at}");
        }
    }
}

fn round_trip(rate: i64, values: &[f32]) -> Vec<f32> {
    let (codec, block) = (zfp(rate, levels().last().unwrap()), Block::wide(values));
    decode(&codec, &encode(&codec, &block), &block).unwrap().floats().to_vec()
}

fn distance(one: &[f32], other: &[f32]) -> f64 {
    let squares = one.iter().zip(other).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2));
    squares.sum::<f64>().sqrt()
}

/// In a whole block, the largest quad would hide all the others.
#[test]
fn each_quad_keeps_within_its_bound_and_within_that_of_the_manual() {
    let mut rng = Rng::with_seed(7);
    for rate in 1..=64 {
        let (codec, values) = (zfp(rate, None).codec, awkward(&mut rng, BLOCK_LEN - rate as usize));
        for (quad, decoded) in values.chunks(4).zip(round_trip(rate, &values).chunks(4)) {
            let bound = codec.error_bound(quad, &[]);
            assert!(distance(quad, decoded) <= bound, "{quad:?} at rate {rate}");

            let largest = quad.iter().fold(0.0, |largest, it| f64::from(it.abs()).max(largest));
            if rate >= 7 && (2f64.powi(-98)..2f64.powi(127)).contains(&largest) {
                let stated = largest * (193.0 * 0.5f64.powi(rate as i32) + 3e-7);
                assert!(bound <= stated, "{quad:?} at rate {rate}");
            }
        }
    }
}

#[test]
fn the_bound_is_close_to_the_error_on_normal_data() {
    let values = normal(&mut Rng::with_seed(8), BLOCK_LEN);
    for rate in 1..=24 {
        let error = distance(&values, &round_trip(rate, &values));
        let bound = zfp(rate, None).codec.error_bound(&values, &[]);
        assert!((error..3.0 * error).contains(&bound), "{bound} for {error} at rate {rate}");
    }
}

#[test]
fn the_bound_is_zero_for_zeros_and_infinite_where_a_value_overflows() {
    let codec = zfp(8, None).codec;
    assert_eq!(codec.error_bound(&[0.0, -0.0], &[]), 0.0);
    assert_eq!(round_trip(8, &[f32::MAX]), [f32::INFINITY]);
    assert_eq!(codec.error_bound(&[f32::MAX], &[]), f64::INFINITY);
}

#[test]
fn the_wire_format_is_pinned() {
    let short = Block::wide(&[1.0, -2.5, 0.125, 3.0, 0.0, f32::NAN, 0.0, 0.0, 7.0]);
    let (stream, marks) = (&[3, 233, 191, 0, 0, 0, 5, 13, 2, 0, 0, 0][..], &[0b010, 0, 0, 0][..]);
    for simd in levels() {
        assert_eq!(encode(&zfp(6, simd), &short), [stream, marks].concat());
        let long = |rate| digest(&encode(&zfp(rate, simd), &Block::wide(&fixed(BLOCK_LEN - 3))));
        assert_eq!(
            [2, 8, 21, 64].map(long),
            [0x56da54cbb359552f, 0x537c8439922aadd2, 0x39f45f2043d457ff, 0x18fc7b565fe0c627]
        );
    }
}

#[test]
fn the_rate_is_checked() {
    let default = configure("zfp", &[], None).unwrap();
    assert_eq!(&*default.description, "zfp(rate = 4)");
    assert_eq!(default.codec.encoded_len(DataType::F32, BLOCK_LEN), 4096 + 256);
    assert_eq!([2, 3].map(|rate| zfp(rate, None).remarks.len()), [1, 0]);
    for rate in [0, 65] {
        let refusal = configure("zfp", &[("rate", rate)], None).unwrap_err();
        assert!(refusal.error.to_string().contains("from 1 to 64"), "{}", refusal.error);
    }
}
