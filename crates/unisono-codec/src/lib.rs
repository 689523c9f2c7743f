//! Internal to Unisono: codecs for CPUs and GPUs, and the frames that carry their output.
//!
//! A [`Codec`] knows only how to turn one block of values into bytes and back. Cutting a message
//! into blocks, checking them, and fusing decoding, reducing and encoding is done once, in `frame`.

mod codec;
pub mod conformance;
mod frame;
pub mod gpu;
mod parameters;
mod pinned;
mod plugin;
mod registry;
mod values;

mod ans;
mod grouped;
mod sdp4bit;
mod taco;
mod zfp;

pub use codec::{BLOCK_LEN, Codec, Memory};
pub use frame::{Format, HEAD_BYTES, Input, Output, Scratch, Transcoding};
pub use parameters::{Parameters, Value};
pub use plugin::load_plugin;
pub use registry::{
    Configured, Factory, Refusal, factory, factory_before_plugins, names, register,
};
pub use values::{Values, ValuesMut};
