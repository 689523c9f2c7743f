//! Codecs and frames, whose results must be the host's.

mod alone;
mod formats;
mod moves;
mod placed;
#[path = "../../../unisono-codec/tests/gpu/scenario/mod.rs"]
mod scenario;
