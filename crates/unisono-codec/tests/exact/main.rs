//! The two codecs that answer to something outside: `zfp` to its library, `dietgpu` to its input.

#[path = "../emulator/mod.rs"]
mod emulator;

mod ans;
mod damage;
mod gpu;
mod library;
mod support;
mod zfp;
