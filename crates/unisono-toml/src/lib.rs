//! TOML values whose every refusal names a line. Internal: use the `unisono` crate.
#![forbid(unsafe_code)]

mod field;
mod slips;
mod source;
mod table;

pub use field::Field;
pub use slips::{advice, nearest, nearly_same};
pub use source::Source;
pub use table::Table;
pub use toml::de::DeValue;
