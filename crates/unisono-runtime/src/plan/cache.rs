//! A memo of plans, and what tells one from another.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unisono_types::{Counts, Fingerprint, Result};

use crate::{Call, Route};

/// A bounded memo. It forgets everything when full, which costs a job nothing once it has settled
/// into its usual calls.
pub(crate) struct Cache<K, V>(FxHashMap<K, Arc<V>>);

impl<K: Hash + Eq, V> Cache<K, V> {
    const LIMIT: usize = 1024;

    #[inline]
    pub(crate) fn get(&self, key: &K) -> Option<&Arc<V>> {
        self.0.get(key)
    }

    pub(crate) fn get_or_make(
        &mut self,
        key: K,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<Arc<V>> {
        if let Some(known) = self.0.get(&key) {
            return Ok(known.clone());
        }
        if self.0.len() >= Self::LIMIT {
            self.0.clear();
        }
        let made = Arc::new(make()?);
        self.0.insert(key, made.clone());
        Ok(made)
    }
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

/// What tells one plan from another, for calls with uniform counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PlanKey {
    call: u64,
    count: u64,
    treatment: u64,
}

impl PlanKey {
    /// `None` for variable counts, which are planned for each call. `flags` are the executor's.
    #[inline]
    pub(crate) fn of(call: &Call, flags: u32) -> Option<Self> {
        let receives = matches!(call.route, Route::RecvFrom(_));
        let flags = flags << 2 | u32::from(receives) << 1 | u32::from(call.in_place);
        let Fingerprint { call: packed, count } = Fingerprint::new(&call.signature(), flags);
        // A codec may remember what each peer has been sent.
        let peer = call.route.peer().filter(|_| call.treatment.is_coded()).unwrap_or(0);
        let treatment = (peer as u64) << 32 | u64::from(call.treatment.bits());
        (call.counts != Counts::Variable).then_some(Self { call: packed, count, treatment })
    }
}
