//! Every algorithm is a [`Schedule`]: which chunk moves where, and what is reduced with what.
//! Internal: use the `unisono` crate.
#![forbid(unsafe_code)]

mod algorithms;
mod builder;
mod conflicts;
mod geometry;
pub mod operands;
mod rules;
mod schedule;

pub use algorithms::Algorithm;
pub use builder::{Builder, Draft};
pub use conflicts::Place;
pub use geometry::{Geometry, Segment, Segments, Span};
pub use schedule::{Buffer, Chunk, Form, Operand, Outline, Schedule, Share, Step};
