use std::ptr::null_mut;

use fastrand::Rng;
use unisono_codec::{BLOCK_LEN, Format, Input, Output, Scratch, Transcoding};
use unisono_compute::{Reducer, Simd, Source};
use unisono_types::{DataType, Operator};

use crate::support::{
    Block, TYPES, ans, configure, decode, digest, encode, fixed, levels, normal, spreads,
};

/// Checks that all levels write the same bytes and give every bit back. Returns their length.
fn assert_lossless(precision: i64, block: &Block) -> usize {
    let bytes = encode(&ans(precision, None), block);
    for simd in levels() {
        let codec = ans(precision, simd);
        let case = format!("{} {}, {codec:?}, {simd:?}", block.count, block.data_type);
        assert!(encode(&codec, block) == bytes, "{case}");
        assert!(decode(&codec, &bytes, block).unwrap() == *block, "{case}");
    }
    assert!(bytes.len() < block.bytes().len() || bytes == block.bytes());
    bytes.len()
}

#[test]
fn every_bit_comes_back_and_nothing_grows() {
    let mut rng = Rng::with_seed(9);
    for (data_type, precision) in TYPES.into_iter().flat_map(|it| [(it, 9), (it, 10), (it, 11)]) {
        // Blocks begin to shrink in the second range, and some come out at just their own length.
        for count in (1..=9).chain(155..=260).chain([1023, 4097, BLOCK_LEN - 1, BLOCK_LEN]) {
            for block in spreads(&mut rng, data_type, count) {
                assert_lossless(precision, &block);
            }
        }
    }
}

#[test]
fn every_pattern_of_16_bits_survives_being_coded() {
    let patterns: Vec<_> = (0..=u32::from(u16::MAX)).map(|bits| bits << 16 | bits).collect();
    for data_type in TYPES {
        for bits in patterns.chunks(BLOCK_LEN) {
            let block = Block::from_bits(data_type, bits);
            assert!(assert_lossless(10, &block) < block.bytes().len());
        }
    }
}

/// The length of a whole frame, over that of its values.
fn framed_ratio(precision: i64, block: &Block) -> f64 {
    let (data_type, simd) = (block.data_type, Simd::best());
    let format = Format::new(&ans(precision, Some(simd)), data_type).unwrap();
    let mut frame = vec![0u128; format.bytes(block.count) / 16];
    let source = Source { address: block.bytes().as_ptr(), wide: false, scaled: false };
    let transcoding = Transcoding {
        data_type,
        reducer: &Reducer::new(simd, data_type, Operator::Sum, 1).unwrap(),
        simd,
        inputs: &[Input::Raw(source)],
        output: Some(Output {
            format: &format,
            address: frame.as_mut_ptr().cast(),
            memory: null_mut(),
        }),
        targets: &[],
        scalar_bits: 0,
        completes: false,
        salt: 0,
    };
    // SAFETY: both operands hold that many values, and the codec has no memory.
    let len = unsafe { transcoding.run(block.count, &mut Scratch::boxed()) }.unwrap();
    len as f64 / block.bytes().len() as f64
}

#[test]
fn frames_of_normal_data_shrink() {
    let values = normal(&mut Rng::with_seed(10), 32 * BLOCK_LEN);
    for (data_type, most) in [(DataType::Bf16, 0.68), (DataType::F32, 0.84), (DataType::F16, 0.88)]
    {
        for precision in 9..=11 {
            let ratio = framed_ratio(precision, &Block::rounded(data_type, &values));
            assert!(ratio <= most, "{ratio} for {data_type} at {precision} bits");
        }
    }
}

#[test]
fn the_wire_format_is_pinned() {
    // With one symbol, the states never move and shed no words.
    let mut presence = [0; 32];
    presence[127 / 8] = 0x80;
    let (states, lows) = ([0, 0x80, 0, 0].repeat(32), [0x81; 199]);
    let expected = [&states[..], &presence, &lows, &[0], &[0, 4]].concat();
    for simd in levels() {
        assert_eq!(encode(&ans(10, simd), &Block::rounded(DataType::Bf16, &[-1.5; 199])), expected);
        let long = |(data_type, precision)| {
            digest(&encode(
                &ans(precision, simd),
                &Block::rounded(data_type, &fixed(BLOCK_LEN - 3)),
            ))
        };
        let cases = [(DataType::F32, 9), (DataType::Bf16, 10), (DataType::F16, 11)];
        assert_eq!(cases.map(long), [0xe3256c12864e38d6, 0x28d9787d28d29317, 0x2c403440c79df644]);
    }
}

#[test]
fn the_precision_is_checked() {
    assert_eq!(&*configure("dietgpu", &[], None).unwrap().description, "dietgpu(probBits = 10)");
    for precision in [8, 12] {
        let refusal = configure("dietgpu", &[("probBits", precision)], None).unwrap_err();
        assert!(refusal.error.to_string().contains("from 9 to 11"), "{}", refusal.error);
    }
}
