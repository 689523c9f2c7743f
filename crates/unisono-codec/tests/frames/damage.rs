//! The format, and what becomes of frames and codecs that break it.

use fastrand::Rng;
use unisono_codec::{BLOCK_LEN, Codec, Format, Values, ValuesMut};
use unisono_types::{DataType, Error, ErrorKind, Result};

use crate::toys::{Toy, format_of};
use crate::{decode, encode};

/// Elements of which only the first few of each block are not 0, so that a varying frame is short.
fn sparse(format: &Format, count: usize) -> Vec<u8> {
    let value = |index: usize| if index % BLOCK_LEN < 9 { 1.1 + index as f32 } else { 0.0 };
    crate::toys::store(format.data_type, &(0..count).map(value).collect::<Vec<_>>())
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

#[track_caller]
fn assert_damaged(format: &Format, frame: &[u8], count: usize, salt: u32, what: &str) {
    let Err((culprit, error)) = decode(format, frame, count, salt) else {
        panic!("{:?} took {count} values with {what}", format.configured);
    };
    assert_eq!((culprit, error.kind()), (Some(0), ErrorKind::Mismatch), "{error}");
    assert!(error.to_string().contains("is damaged"), "{error}");
}

#[test]
fn the_format_is_as_documented() {
    let format = Toy::Trimmed.format(DataType::F32);
    let mut elements = vec![0; 4 * (BLOCK_LEN + 2)];
    elements[..5].copy_from_slice(&[7, 0, 0, 0, 9]);
    let seed = format.seed.wrapping_add(100);
    let first = seed.wrapping_add(5u32.wrapping_mul(0x85eb_ca6b)).wrapping_add(7 + 3 * 9);
    let second = seed.wrapping_add(0x9e37_79b1);
    let expected = [[64, 2, 32, 5], [48, 0, 0, 0], [7, 9, 0, first], [0, 0, 0, second]];
    assert_eq!(words(&encode(&format, &elements, 100).unwrap()), expected.concat());
    assert_eq!(words(&encode(&format, &[], 0).unwrap()), [16, 0, 0, 0]);
    assert_eq!(encode(&Toy::Coarse.format(DataType::F32), &[], 0).unwrap(), []);
}

#[test]
fn blocks_may_lie_in_any_order() {
    let (format, count) = (Toy::Trimmed.format(DataType::F32), BLOCK_LEN + 2);
    let elements = sparse(&format, count);
    let mut frame = encode(&format, &elements, 0).unwrap();
    assert_eq!(words(&frame[..24]), [96, 2, 32, 36, 80, 8]);
    frame[32..].rotate_right(16);
    (frame[8], frame[16]) = (48, 32);
    assert_eq!(decode(&format, &frame, count, 0).unwrap(), elements);
}

#[test]
fn every_change_of_one_word_is_an_error() {
    let random = &mut Rng::with_seed(1);
    let varying = [1, BLOCK_LEN, BLOCK_LEN + 1, 2 * BLOCK_LEN + 5].map(|it| (Toy::Trimmed, it));
    for (toy, count) in [(Toy::Coarse, 1), (Toy::Coarse, 44)].into_iter().chain(varying) {
        let format = toy.format(DataType::F32);
        let sound = encode(&format, &sparse(&format, count), 0).unwrap();
        decode(&format, &sound, count, 0).unwrap();
        for (index, word) in words(&sound).into_iter().enumerate() {
            let flips = (0..32).map(|bit| word ^ 1 << bit);
            let others = [0, !0, word.wrapping_add(16), word.wrapping_sub(16), random.u32(..)];
            for changed in flips.chain(others).filter(|&it| it != word) {
                let mut frame = sound.clone();
                frame[4 * index..][..4].copy_from_slice(&changed.to_le_bytes());
                assert_damaged(&format, &frame, count, 0, &format!("word {index} as {changed:#x}"));
            }
        }
    }
}

#[test]
fn a_frame_is_good_only_for_its_own_format_age_and_place() {
    let count = 2 * BLOCK_LEN;
    for toy in Toy::ALL {
        let format = toy.format(DataType::F16);
        let frame = encode(&format, &sparse(&format, count), 5).unwrap();
        assert_damaged(&format, &frame, count, 6, "another salt");
        assert_damaged(&toy.format(DataType::Bf16), &frame, count, 5, "another type");
        assert_damaged(&format_of("other", toy, DataType::F16), &frame, count, 5, "another name");
        assert_damaged(&format, &vec![0; frame.len()], count, 5, "only zeros");

        let mut swapped = frame.clone();
        match toy {
            Toy::Coarse => swapped.rotate_left(frame.len() / 2),
            Toy::Trimmed => swapped[8..24].rotate_left(8),
        }
        assert_damaged(&format, &swapped, count, 5, "its blocks swapped");
    }
}

/// The frames end at a page that faults, so a read beyond one ends the test.
#[test]
fn random_damage_is_an_error_and_never_a_crash() {
    let random = &mut Rng::with_seed(2);
    for round in 0..200 {
        let format = Toy::ALL[round % 2].format(crate::toys::TYPES[round % 3]);
        let count = random.usize(1..3 * BLOCK_LEN);
        let mut elements = vec![0; count * format.data_type.size()];
        let filled = random.usize(..=elements.len());
        random.fill(&mut elements[..filled]);
        let sound = encode(&format, &elements, 0).unwrap();
        for _ in 0..8 {
            let mut frame = sound.clone();
            for _ in 0..random.usize(1..6) {
                // Often in the directory, and often a number that could be an offset.
                let reach = (frame.len() / 4).min(1 << random.u32(1..16));
                let plausible = random.u32(..=frame.len() as u32 / 16) * 16;
                let word = if random.bool() { plausible } else { random.u32(..) };
                frame[4 * random.usize(..reach)..][..4].copy_from_slice(&word.to_le_bytes());
            }
            if frame != sound {
                assert_damaged(&format, &frame, count, 0, &format!("the damage of round {round}"));
            }
        }
    }
}

/// Answers every call in this way.
#[derive(Clone, Copy)]
struct Unruly(fn() -> Result<usize>);

impl Codec for Unruly {
    fn encoded_len(&self, _: DataType, _: usize) -> usize {
        8
    }

    fn encode(&self, _: Values<'_>, _: &[f32], _: &mut [u8]) -> Result<usize> {
        self.0()
    }

    fn decode(&self, _: &[u8], _: &mut [f32], _: ValuesMut<'_>) -> Result<()> {
        self.0().map(drop)
    }

    fn error_bound(&self, _: &[f32], _: &[f32]) -> f64 {
        0.0
    }
}

#[test]
fn a_codecs_misconduct_is_an_error_that_names_it() {
    let format = |answer| format_of("unruly", Unruly(answer), DataType::F32);
    let (fails, panics) = (format(|| Err(Error::unsupported("no"))), format(|| panic!("no")));
    let complaint = |outcome: crate::Outcome<_>| {
        let (culprit, error): (_, Error) = outcome.unwrap_err();
        (culprit, error.to_string().strip_prefix("the codec unruly ").unwrap().to_owned())
    };
    let encoding = |format: &Format| complaint(encode(format, &[0; 4], 0));
    assert_eq!(encoding(&format(|| Ok(7))), (None, "wrote 7 bytes, having promised 8".into()));
    assert_eq!(encoding(&format(|| Ok(9))), (None, "wrote 9 bytes, having promised 8".into()));
    assert_eq!(encoding(&fails), (None, "failed: no".into()));
    assert_eq!(encoding(&panics), (None, "panicked".into()));

    let frame = encode(&format(|| Ok(8)), &[0; 4], 0).unwrap();
    assert_eq!(complaint(decode(&fails, &frame, 1, 0)), (Some(0), "failed: no".into()));
    assert_eq!(complaint(decode(&panics, &frame, 1, 0)), (Some(0), "panicked".into()));
}
