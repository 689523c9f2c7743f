//! The vocabulary that all of Unisono shares. Internal: use the `unisono` crate.
#![forbid(unsafe_code)]

mod collective;
mod element;
mod error;
mod fingerprint;
mod fp8;
mod hosts;
mod names;
mod op;
pub mod plugin;
mod size;
mod version;

pub use collective::{Collective, Counts};
pub use element::{DataType, Element};
pub use error::{Error, ErrorKind, Result};
pub use fingerprint::{Fingerprint, Signature};
pub use fp8::{F8E4M3, F8E5M2};
pub use half::{bf16, f16};
pub use hosts::Hosts;
pub use names::parse_name;
pub use op::{Op, Operator, Scalar};
pub use size::parse_size;
pub use version::check_version;

/// A member's number in its communicator, from 0.
pub type Rank = usize;
