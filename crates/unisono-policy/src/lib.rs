//! Internal to Unisono: the configuration file, which says what is compressed and how.
//!
//! The format is COCCL's TOML. `docs/configuration.md` lists its keys.

mod describe;
mod names;
mod policy;
mod read;

pub use names::{Mode, Purpose, Role, Shots, Strategy};
pub use policy::{Autotune, Classifier, Policy, Rule};
