//! The GPU side of codecs and frames, run in an emulator.

#[path = "../emulator/mod.rs"]
mod emulator;
mod sources;
mod toys;
