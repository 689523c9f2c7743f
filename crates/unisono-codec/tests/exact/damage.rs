//! Decoders that are given bytes which no encoder has written.

use fastrand::Rng;
use unisono_codec::{BLOCK_LEN, Configured};
use unisono_compute::Simd;
use unisono_types::{DataType, ErrorKind};

use crate::support::{
    Block, TYPES, ans, damage, decode, encode, fixed, levels, spoilt, spreads, zfp,
};

/// Checks that all levels refuse the same bytes and decode the rest alike. Returns how many were
/// refused.
fn fuzz(rng: &mut Rng, codec: impl Fn(Option<Simd>) -> Configured, block: &Block) -> usize {
    let codecs: Vec<_> = levels().map(codec).collect();
    let bytes = encode(&codecs[0], block);
    let is_refused = |_: &u32| {
        let damaged = damage(rng, &bytes, usize::MAX);
        let outcome = |codec| decode(codec, &damaged, block).map_err(|error| error.kind());
        let expected = outcome(&codecs[0]);
        assert!(codecs[1..].iter().all(|codec| outcome(codec) == expected), "{:?}", codecs[0]);
        expected.inspect_err(|&kind| assert_eq!(kind, ErrorKind::Mismatch)).is_err()
    };
    (0..40).filter(is_refused).count()
}

#[test]
fn zfp_treats_any_bytes_alike_at_every_level() {
    let mut rng = Rng::with_seed(2);
    let mut refused = 0;
    for rate in 1..=64 {
        for count in [rng.usize(1..40), rng.usize(40..2500)] {
            let block = Block::wide(&spoilt(&mut rng, count));
            refused += fuzz(&mut rng, |simd| zfp(rate, simd), &block);
        }
    }
    assert!(refused > 1000, "{refused}");
}

#[test]
fn ans_treats_any_bytes_alike_at_every_level() {
    let mut rng = Rng::with_seed(3);
    let mut refused = 0;
    for (data_type, precision) in TYPES.into_iter().flat_map(|it| [(it, 9), (it, 10), (it, 11)]) {
        for count in [rng.usize(1..200), rng.usize(200..BLOCK_LEN), BLOCK_LEN] {
            for block in spreads(&mut rng, data_type, count) {
                refused += fuzz(&mut rng, |simd| ans(precision, simd), &block);
            }
        }
    }
    assert!(refused > 3000, "{refused}");
}

/// What is wrong, and how to make it so.
type Fault<'a> = (&'a str, fn(&mut Vec<u8>));

fn assert_refused(codec: &Configured, block: &Block, faults: &[Fault<'_>]) {
    for (index, (problem, apply)) in faults.iter().enumerate() {
        let mut bytes = encode(codec, block);
        apply(&mut bytes);
        let error = decode(codec, &bytes, block).err().unwrap_or_else(|| panic!("took {index}"));
        assert!(error.to_string().contains(problem), "fault {index}: {error}");
    }
}

#[test]
fn zfp_says_what_cannot_be_a_block() {
    let faults: [Fault<'_>; 4] = [
        ("7 bytes instead of 8", |bytes| bytes.truncate(7)),
        ("9 bytes instead of 8", |bytes| bytes.push(0)),
        ("after its last value", |bytes| bytes[2] = 1),
        ("after its last value", |bytes| bytes[4] = 2),
    ];
    for simd in levels() {
        assert_refused(&zfp(4, simd), &Block::wide(&fixed(4)), &faults);
    }
}

#[test]
fn ans_says_what_cannot_be_a_block() {
    const FREQUENCIES: usize = 160 + 1000;
    let faults: [Fault<'_>; 10] = [
        ("length", Vec::clear),
        ("length", |bytes| bytes.resize(2002, 0)),
        ("frequencies", |bytes| bytes.truncate(FREQUENCIES + 2)),
        ("frequencies", |bytes| bytes[FREQUENCIES] += 1),
        ("frequencies", |bytes| bytes[128..160].fill(0)),
        ("states and words", |bytes| bytes[..4].fill(0)),
        ("states and words", |bytes| bytes[3] |= 0x80),
        ("states and words", |bytes| bytes.push(0)),
        ("states and words", |bytes| bytes.extend([0, 0])),
        ("states and words", |bytes| bytes.truncate(bytes.len() - 100)),
    ];
    for simd in levels() {
        assert_refused(&ans(10, simd), &Block::rounded(DataType::Bf16, &fixed(1000)), &faults);
    }
}
