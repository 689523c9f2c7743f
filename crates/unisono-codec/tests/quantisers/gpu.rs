//! The GPU sources give the host's bytes and bits in the emulator, and NVRTC takes them.

use bytemuck::cast_slice;
use fastrand::Rng;
use unisono_codec::BLOCK_LEN;
use unisono_types::DataType;

use crate::common::{
    Coder, GRADIENTS, all_lines, configure, finite_samples, noise, normal, spoilt,
};
use crate::emulator::{Emulated, assert_gpu_source_compiles, assert_same};

/// Between them they take every branch of the sources. Each costs a run of the C++ compiler.
const LINES: [&str; 8] = [
    GRADIENTS,
    "sdp4bit subAdd=true",
    "sdp4bit groupCount=512 quantType=Asymmetric",
    "sdp4bit groupCount=7 quantBits=4 quantType=Asymmetric",
    "sdp4bit groupCount=96 quantType=Asymmetric hadamard=true subAdd=true",
    "taco",
    "taco groupSize=32 targetRange=464 saturate=false lambda=0",
    "taco groupSize=512 fp8Format=E5M2 targetRange=1e5",
];

/// Random bytes must decode alike too, which the emulator's own check does not ask.
fn assert_matches_the_host(line: &str) {
    let mut rng = Rng::with_seed(6);
    let mut gpu = Emulated::new(&configure(line, None).unwrap(), DataType::F32);
    for count in [1, 70, 449, 1030, 2400, BLOCK_LEN] {
        let mut host = Coder::new(line, None, count);
        let mut samples = vec![normal(&mut rng, count), spoilt(&mut rng, count)];
        if count == 449 {
            samples.extend(finite_samples(&mut rng, count));
        }
        let case = format!("{line}, {count} values");
        for values in samples.iter().map(Some).chain([None]) {
            let bytes = match values {
                Some(values) => {
                    let bytes = host.encode(values);
                    let encoded = gpu.encode(cast_slice(values), &host.memory, bytes.len());
                    assert_same(&encoded, &bytes, &format!("encoding with {case}"));
                    bytes
                }
                None => noise(&mut rng, host.encoded_len()),
            };
            let (decoded, memory) = gpu.decode(&bytes, &host.memory, count).unwrap();
            assert_same(
                &decoded,
                cast_slice(&host.decode(&bytes)),
                &format!("decoding with {case}"),
            );
            assert_same(&memory, cast_slice(&host.memory), &format!("the memory of {case}"));
        }
    }
}

#[test]
fn the_sources_match_the_host() {
    LINES.into_iter().for_each(assert_matches_the_host);
}

#[test]
#[ignore = "compiles the sources some two hundred times"]
fn the_sources_match_the_host_with_all_keys() {
    all_lines().iter().for_each(|line| assert_matches_the_host(line));
}

#[test]
fn nvrtc_takes_the_sources() {
    for line in [GRADIENTS, "sdp4bit quantType=Asymmetric subAdd=true", "taco"] {
        assert_gpu_source_compiles(&configure(line, None).unwrap(), DataType::F32);
    }
}
