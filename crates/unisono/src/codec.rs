//! Codecs of a program's own, which a policy can then name.
//!
//! ```
//! use unisono::codec::{self, Codec, Values, ValuesMut};
//! use unisono::{DataType, Result};
//!
//! /// Keeps the upper half of each value.
//! struct Truncate;
//!
//! impl Codec for Truncate {
//!     fn encoded_len(&self, _: DataType, count: usize) -> usize {
//!         2 * count
//!     }
//!
//!     fn encode(&self, values: Values<'_>, _: &[f32], bytes: &mut [u8]) -> Result<usize> {
//!         let Values::F32(values) = values else { return Err(codec::error("it takes f32")) };
//!         for (value, pair) in values.iter().zip(bytes.chunks_exact_mut(2)) {
//!             pair.copy_from_slice(&value.to_le_bytes()[2..]);
//!         }
//!         Ok(bytes.len())
//!     }
//!
//!     fn decode(&self, bytes: &[u8], _: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
//!         let ValuesMut::F32(values) = values else { return Err(codec::error("it takes f32")) };
//!         for (value, pair) in values.iter_mut().zip(bytes.chunks_exact(2)) {
//!             *value = f32::from_le_bytes([0, 0, pair[0], pair[1]]);
//!         }
//!         Ok(())
//!     }
//!
//!     fn error_bound(&self, values: &[f32], _: &[f32]) -> f64 {
//!         let step = |value: &f32| f64::from(value.abs().max(f32::MIN_POSITIVE)) / 128.0;
//!         values.iter().map(|value| step(value).powi(2)).sum::<f64>().sqrt()
//!     }
//! }
//!
//! codec::check(Truncate)?;
//! codec::register("truncate", |_parameters| Ok(Box::new(Truncate)))?;
//! # Ok::<(), unisono::Error>(())
//! ```

use std::fmt::Display;
use std::sync::Arc;

#[doc(inline)]
pub use unisono_codec::{BLOCK_LEN, Codec, Memory, Parameters, Values, ValuesMut};
use unisono_codec::{Configured, conformance};
use unisono_types::{Error, Result};

/// Gives `name` to the codecs that `make` makes from a policy's `config` tables. Every process must
/// do it before it makes a communicator whose policy has that name.
///
/// Only `sdp4bit`, `taco`, `zfp` and `dietgpu` are taken: later built-in codecs give way to yours.
pub fn register(
    name: &str,
    make: impl Fn(&mut Parameters) -> Result<Box<dyn Codec>> + Send + Sync + 'static,
) -> Result<()> {
    unisono_codec::register(name, Arc::new(make))
}

/// Runs the checks of `unisono codec check` on every element type that `codec` is for, which is
/// worth a test of its own. The error lists each check that fails, with its first bad case.
pub fn check(codec: impl Codec) -> Result<()> {
    let name: Arc<str> = std::any::type_name_of_val(&codec).into();
    let (description, remarks, codec) = (name.clone(), [].into(), Arc::new(codec));
    let configured =
        Configured { name: name.clone(), description, changed: [].into(), remarks, codec };
    match conformance::faults(&configured) {
        faults if faults.is_empty() => Ok(()),
        faults => Err(error(format_args!("{name} breaks the contract:\n{}", faults.join("\n")))),
    }
}

/// An error for a codec to return.
pub fn error(message: impl Display) -> Error {
    Error::invalid_argument(message.to_string())
}
