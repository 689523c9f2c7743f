//! Checks that a codec keeps the contract of [`Codec`](crate::Codec), and measures it.
//!
//! All data is seeded, so a fault that is found once is found again.

mod accuracy;
mod discipline;
mod fenced;
mod measure;
mod samples;
mod trial;

use unisono_types::{DataType, named_enum};

pub use self::measure::{DEFAULT_BYTES, Measurement, measure};
use self::trial::{Trial, caught};
use crate::{Configured, Format};

named_enum! {
    /// One thing that a codec must do.
    pub enum Check: "check" {
        /// It writes as many bytes as it has promised.
        Lengths = "lengths",
        /// It writes nothing but its outputs.
        Bounds = "bounds",
        /// Its outputs depend on nothing but its inputs.
        Determinism = "determinism",
        /// It is as good at odd counts as at round ones.
        AnyCount = "any-count",
        /// A NaN or an infinity decodes to one of those.
        NonFinite = "non-finite",
        /// Its error is within its bound.
        ErrorBound = "error-bound",
        /// If it says that it is lossless, it gives back every bit.
        Lossless = "lossless",
        /// Adding while it decodes is the same as adding afterwards.
        DecodeAndAdd = "decode-and-add",
        /// If it has memory, its bound holds call after call, also after a NaN.
        Memory = "memory",
        /// It survives damaged and random bytes.
        Damage = "damage",
    }
}

/// What a [`Check`] has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No fault.
    Passed,
    /// The codec does not claim what it checks.
    Inapplicable,
    /// The first case that went wrong, and how.
    Failed(String),
}

/// The error says what the codec did wrong.
type Outcome<T = ()> = Result<T, String>;

impl Check {
    /// Tries the codec of `format` on the values of its type. A panic is a failure like any other.
    pub fn run(self, format: &Format) -> Verdict {
        let check: fn(Trial) -> Outcome = match self {
            Self::Lossless if !format.configured.codec.is_lossless() => {
                return Verdict::Inapplicable;
            }
            Self::DecodeAndAdd if format.coded_type != DataType::F32 => {
                return Verdict::Inapplicable;
            }
            Self::Memory if format.memory_words == 0 => return Verdict::Inapplicable,
            Self::Lengths => discipline::lengths,
            Self::Bounds => discipline::bounds,
            Self::Determinism => discipline::determinism,
            Self::DecodeAndAdd => discipline::decode_and_add,
            Self::Damage => discipline::damage,
            Self::AnyCount => accuracy::any_count,
            Self::NonFinite => accuracy::non_finite,
            Self::ErrorBound => accuracy::error_bound,
            Self::Lossless => accuracy::lossless,
            Self::Memory => accuracy::memory,
        };
        caught(|| check(Trial::new(format))).map_or_else(Verdict::Failed, |()| Verdict::Passed)
    }
}

/// What every check finds wrong with a codec, on every type that it is for.
pub fn faults(configured: &Configured) -> Vec<String> {
    let formats = Format::all_of(configured);
    if formats.is_empty() {
        return vec!["it is for no element type at all".into()];
    }
    let trials = formats.iter().flat_map(|format| Check::ALL.iter().map(move |it| (format, it)));
    let fault = |(format, check): (&Format, &Check)| match check.run(format) {
        Verdict::Failed(fault) => Some(format!("{check} on {}: {fault}", format.data_type)),
        _ => None,
    };
    trials.filter_map(fault).collect()
}

fn ensure(condition: bool, fault: impl FnOnce() -> String) -> Outcome {
    if condition { Ok(()) } else { Err(fault()) }
}
