//! Every algorithm is a [`Schedule`]: which chunk moves where, and what is reduced with what.
//! Internal: use the `unisono` crate.
#![forbid(unsafe_code)]

mod geometry;
mod schedule;

pub use geometry::{Geometry, Segment, Segments, Span};
pub use schedule::{Buffer, Chunk, Form, Operand, Outline, Schedule, Share, Step};
