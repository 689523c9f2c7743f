//! The codecs `sdp4bit` and `taco`.

mod accuracy;
mod agreement;
mod common;
