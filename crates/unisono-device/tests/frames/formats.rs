//! The formats that kernels are tested with.

#[path = "../../../unisono-codec/tests/gpu/toys.rs"]
mod toys;

use unisono_codec::{Configured, Format};
use unisono_types::DataType;

/// Of two small codecs that between them use all that a codec may.
pub(crate) fn toy_formats() -> Vec<Format> {
    formats_of(&[toys::halves(), toys::trimmed()])
}

fn formats_of(codecs: &[Configured]) -> Vec<Format> {
    let types = [DataType::F32, DataType::F16, DataType::Bf16];
    codecs.iter().flat_map(|codec| types.map(|it| Format::new(codec, it))).flatten().collect()
}
