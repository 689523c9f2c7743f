//! The GPU side of codecs and frames, run in an emulator.

#[path = "../emulator/mod.rs"]
mod emulator;
mod frames;
mod scenario;
mod sources;
mod toys;
