//! The GPU sources against the references, in the emulator.

use fastrand::Rng;
use unisono_codec::{BLOCK_LEN, Configured};
use unisono_types::DataType;

use crate::emulator::{Emulated, assert_gpu_source_compiles, assert_same};
use crate::support::{Block, ans, damage, decode, encode, spoilt, spreads, zfp};

/// Also checks that the source refuses just those damaged bytes that the reference does, and
/// decodes the others alike.
fn assert_matches(rng: &mut Rng, reference: &Configured, blocks: &[Block]) {
    let mut emulated = Emulated::new(reference, blocks[0].data_type);
    for (index, block) in blocks.iter().enumerate() {
        let case = format!("{reference:?}, block {index} of {} {}", block.count, block.data_type);
        let most = reference.codec.encoded_len(block.data_type, block.count);
        let bytes = encode(reference, block);
        assert_same(&emulated.encode(block.bytes(), &[], most), &bytes, &case);

        let damaged = (0..4).map(|_| damage(rng, &bytes, most));
        let is_allowed = |it: &Vec<u8>| reference.codec.varies_in_length() || it.len() == most;
        for bytes in damaged.filter(is_allowed).chain([bytes.clone()]) {
            match (emulated.decode(&bytes, &[], block.count), decode(reference, &bytes, block)) {
                (Some((values, _)), Ok(expected)) => assert_same(&values, expected.bytes(), &case),
                (one, other) => assert_eq!(one.is_some(), other.is_ok(), "{case}"),
            }
        }
    }
}

#[test]
fn zfp_matches_its_reference() {
    let mut rng = Rng::with_seed(4);
    // No planes, part of a word, one word, words that straddle, and more than a quad can fill.
    for rate in [2, 5, 8, 19, 64] {
        let counts = (1..=9).chain([127, 128, 129, 1002, BLOCK_LEN - 1, BLOCK_LEN]);
        let blocks: Vec<_> = counts.map(|count| Block::wide(&spoilt(&mut rng, count))).collect();
        assert_matches(&mut rng, &zfp(rate, None), &blocks);
    }
}

#[test]
fn ans_matches_its_reference() {
    let mut rng = Rng::with_seed(5);
    for (data_type, precision) in [(DataType::F16, 9), (DataType::Bf16, 10), (DataType::F32, 11)] {
        let counts = [1, 7, 161, 168, 171, 190, 250, 1025, 2045, BLOCK_LEN];
        let blocks = counts.map(|count| spreads(&mut rng, data_type, count)).concat();
        assert_matches(&mut rng, &ans(precision, None), &blocks);
    }
}

#[test]
fn nvrtc_takes_both() {
    assert_gpu_source_compiles(&zfp(19, None), DataType::F32);
    assert_gpu_source_compiles(&ans(10, None), DataType::Bf16);
}
