//! The codecs `sdp4bit` and `taco`.

mod accuracy;
mod common;
