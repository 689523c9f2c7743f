use fastrand::Rng;
use unisono_codec::BLOCK_LEN;

use crate::library::RealZfp;
use crate::support::{Block, awkward, decode, encode, levels, zfp};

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
