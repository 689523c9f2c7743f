//! How a call's algorithm is chosen, and whether it is compressed: by measurement, or by a hook.
//!
//! ```
//! use unisono::tuning::{Alternative, Query, Question, Tuner};
//! use unisono::{Collective, Communicator, DataType};
//!
//! struct PreferTwoPhase;
//!
//! impl Tuner for PreferTwoPhase {
//!     fn choose(&self, _: &Question, alternatives: &[Alternative], proposed: usize) -> usize {
//!         alternatives.iter().position(|it| it.name().ends_with("two-phase")).unwrap_or(proposed)
//!     }
//! }
//!
//! let ranks = Communicator::builder().tuner(PreferTwoPhase).local(2)?;
//! let explanation = ranks[0].explain(Query::new(Collective::AllReduce, DataType::F32, 64))?;
//! assert_eq!(explanation.chosen().name(), "uncompressed/two-phase");
//! # Ok::<(), unisono::Error>(())
//! ```

use std::sync::Arc;

#[doc(hidden)]
pub use unisono_runtime::Supposition;
#[doc(inline)]
pub use unisono_runtime::{Alternative, Explanation, Progress, Query, Question, Tuner, Tuning};
use unisono_types::Result;

use crate::{Communicator, CommunicatorBuilder};

impl CommunicatorBuilder {
    /// Lets `tuner` have the last word on each call. All ranks must have one that chooses alike.
    pub fn tuner(self, tuner: impl Tuner) -> Self {
        Self { settings: self.settings.map(|it| it.with_tuner(Arc::new(tuner))), ..self }
    }

    /// As [`Communicator::explain`], for a job that is not running.
    #[doc(hidden)]
    pub fn explain(self, call: &Supposition) -> Result<Explanation> {
        call.explain(&self.settings?)
    }

    /// Lets the launched ranks be only one group of the policy's training job.
    #[doc(hidden)]
    pub fn for_part_of_job(self) -> Self {
        Self { settings: self.settings.map(|it| it.for_part_of_job()), ..self }
    }
}

/// # Tuning
impl Communicator {
    /// What a call would use now, and why. A send is taken to be to the next rank. Nothing is sent.
    pub fn explain(&self, query: Query) -> Result<Explanation> {
        self.inner.explain(query)
    }

    /// Measures links, codecs and calls over the policy's whole range, but no more than `most_bytes`.
    /// Every rank gets the same result, which takes effect where the setting `tuning` names its file.
    ///
    /// All ranks must call it, with no other call under way. Codecs lose what they have kept.
    pub fn tune(&self, most_bytes: usize, mut progress: impl FnMut(Progress)) -> Result<Tuning> {
        self.inner.tune(most_bytes, &mut progress)
    }
}
