//! The codecs `sdp4bit` and `taco`.

#[path = "../emulator/mod.rs"]
mod emulator;

mod accuracy;
mod agreement;
mod common;
mod formulas;
mod gpu;
mod keys;
mod wire;
