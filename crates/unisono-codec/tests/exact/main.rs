//! The two codecs that answer to something outside: `zfp` to its library, `dietgpu` to its input.

mod ans;
mod library;
mod support;
mod zfp;
