//! Asking for compression, and saying what a communicator is for.

use unisono_types::Result;

use crate::{Communicator, Group, Role};

/// # Compression
///
/// Nothing is compressed without a policy, which is the file that `UNISONO_CONFIG` or the setting
/// `config` names. With one, ordinary calls follow it.
impl Communicator {
    /// As [`group`](Self::group), for calls that are compressed whatever the policy's threshold and
    /// the tuning say. A call for which the policy has no rule is an error. One of a type or an
    /// operator that the codec does not take goes uncompressed.
    ///
    #[doc = on_three_ranks!("
let mut gradients = vec![rank as f32; 1000];
let outcome = comm.compressed(|g| g.all_reduce(&mut gradients, Op::Avg));
assert!(outcome.unwrap_err().to_string().contains(\"UNISONO_CONFIG names no policy\"));
")]
    pub fn compressed<'a>(&'a self, calls: impl FnOnce(&mut Group<'a>)) -> Result<()> {
        self.group(|group| group.compressed(calls))
    }

    /// What it does in a training job, as far as a label or its calls have shown. `None` without a
    /// policy.
    pub fn role(&self) -> Option<Role> {
        self.inner.role()
    }

    /// Labels it, which selects its rules in a policy for training. With `None` it has no codec.
    /// All ranks must give the same label between the same two calls.
    pub fn set_role(&self, role: Option<Role>) {
        self.inner.set_role(role);
    }
}
