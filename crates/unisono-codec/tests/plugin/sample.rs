//! The plugin in `plugins/codec-sample`.

use std::process::Command;

use unisono_codec::Value::{Integer, Text};
use unisono_codec::{BLOCK_LEN, Configured, Values, load_plugin};
use unisono_types::DataType;

use crate::{CHECKOUT, assert_conforms, configure, emulator};

fn samples() -> [Configured; 2] {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Command::new(format!("{CHECKOUT}/scripts/build-plugins"));
    let status = script.arg(folder.path()).arg("codec-sample").env("CFLAGS", "-Werror").status();
    assert!(status.unwrap().success());
    let make = load_plugin(&folder.path().join("libcodec-sample.so")).unwrap();
    let other = [("bytes", Integer(3)), ("rounding", Text("zero".into()))];
    [&[][..], &other].map(|given| configure(&make, given).unwrap())
}

#[test]
fn it_conforms() {
    for (configured, len) in samples().iter().zip([20, 30]) {
        assert_eq!(configured.codec.encoded_len(DataType::F32, 10), len);
        assert_conforms(configured, DataType::F32);
    }
}

#[test]
fn its_gpu_source_gives_the_same_bits() {
    let mut random = fastrand::Rng::with_seed(1);
    let any: Vec<_> = (0..BLOCK_LEN).map(|_| f32::from_bits(random.u32(..))).collect();
    let edges = [f32::MAX, f32::MIN, f32::NEG_INFINITY, f32::from_bits(0x7f80_0001), -0.0];
    let samples = samples();
    for configured in &samples {
        emulator::assert_gpu_source_matches(configured, &[Values::F32(&any), Values::F32(&edges)]);
    }
    emulator::assert_gpu_source_compiles(&samples[0], DataType::F32);
}
