//! The formats that kernels are tested with.

// Each test program uses a part of it.
#![allow(dead_code)]

#[path = "../../../unisono-codec/tests/gpu/toys.rs"]
mod toys;

use unisono_codec::{Configured, Format, Value, factory};
use unisono_types::DataType;

/// Of two small codecs that between them use all that a codec may.
pub(crate) fn toy_formats() -> Vec<Format> {
    formats_of(&[toys::halves(), toys::trimmed()])
}

/// Of each built-in codec, and of one that has a memory.
pub(crate) fn built_in_formats() -> Vec<Format> {
    let (bits, group) = (("quantBits", Value::Integer(4)), ("groupCount", Value::Integer(128)));
    formats_of(&[
        built_in("sdp4bit", &[bits, group, ("hadamard", Value::Flag(true))]),
        built_in("sdp4bit", &[("subAdd", Value::Flag(true))]),
        built_in("taco", &[]),
        built_in("zfp", &[("rate", Value::Integer(8))]),
        built_in("dietgpu", &[]),
    ])
}

fn built_in(name: &str, parameters: &[(&str, Value)]) -> Configured {
    let given = parameters.iter().map(|(key, value)| (key.to_string(), value.clone())).collect();
    Configured::new(name, &factory(name).unwrap(), given, None).unwrap()
}

fn formats_of(codecs: &[Configured]) -> Vec<Format> {
    let types = [DataType::F32, DataType::F16, DataType::Bf16];
    codecs.iter().flat_map(|codec| types.map(|it| Format::new(codec, it))).flatten().collect()
}
