//! Every algorithm is a [`Schedule`]: which chunk moves where, and what is reduced with what.
//! Internal: use the `unisono` crate.
#![forbid(unsafe_code)]

mod algorithms;
mod builder;
mod channels;
mod coding;
mod conflicts;
mod delegation;
mod fitting;
mod geometry;
mod graph;
mod inference;
mod length;
mod lower;
pub mod operands;
mod outline;
mod program;
mod promise;
mod rules;
mod schedule;
mod simulate;
mod topology;
mod verify;

pub use algorithms::Algorithm;
pub use builder::{Builder, Draft};
pub use coding::{Codecs, Scope};
pub use conflicts::Location;
pub use delegation::{Delegation, Mirrored, Reduction};
pub use fitting::Fitted;
pub use geometry::{Geometry, Segment, Segments, Span};
pub use lower::Lowering;
pub use outline::Outline;
pub use program::{Access, Instruction, Message, Move, Payload, Phase, Program, Protocol, Site};
pub use promise::{Origin, Promise};
pub use rules::check_call;
pub use schedule::{
    Buffer, Channel, Chunk, Coding, Form, IslandStep, Operand, Schedule, Share, Step,
};
pub use simulate::{
    CodecCost, Hop, MOST_SIMULATED_BYTES, Micros, Routes, Timeline, Transfer, simulate,
    simulate_coded, smallest_simulated_chunk,
};
pub use topology::{Description, Edge, Kind, Link, Node, Part, Topology, cluster};
pub use verify::{StepId, Verdict, Violation, verify};
