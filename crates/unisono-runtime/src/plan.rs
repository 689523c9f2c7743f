//! What both executors need to prepare a call: its Program, and a memo of plans.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unisono_schedule::{Algorithm, Lowering, Outline, Program};
use unisono_types::{Collective, Counts, DataType, Fingerprint, Operator, Rank, Result};

use crate::{Call, Route};

/// Everything that a Program depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub(crate) algorithm: Algorithm,
    pub(crate) collective: Collective,
    pub(crate) ranks: usize,
    pub(crate) root: Rank,
    pub(crate) rank: Rank,
    pub(crate) lowering: Lowering,
}

impl Recipe {
    /// The recipe for `call` on `rank` of `ranks`, with everything staged. A send or receive is
    /// one side of a schedule for two.
    pub(crate) fn staged(call: &Call, algorithm: Algorithm, rank: Rank, ranks: usize) -> Self {
        let (rank, ranks) = match call.route {
            Route::Collective => (rank, ranks),
            Route::SendTo(_) => (0, 2),
            Route::RecvFrom(_) => (1, 2),
        };
        let premultiplied = call.op.operator() == Operator::PreMulSum;
        let lowering = Lowering { in_place: call.in_place, premultiplied, ..Lowering::default() };
        Self { algorithm, collective: call.collective, ranks, root: call.root, rank, lowering }
    }

    pub(crate) fn lower(&self) -> Result<Program> {
        let outline = self.algorithm.outline(self.collective, self.ranks, self.root)?;
        Ok(self.lowering.lower(&outline, self.rank, |rank| self.algorithm.share(&outline, rank)))
    }

    /// Bytes in the widest element that any rank stages or sends.
    pub(crate) fn widest(&self, outline: &Outline, data_type: DataType) -> usize {
        let wide = outline.wide || self.lowering.premultiplied;
        if wide { data_type.accumulator().size() } else { data_type.size() }
    }
}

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
}

impl PlanKey {
    /// `None` for variable counts, which are planned for each call. `flags` are the executor's.
    #[inline]
    pub(crate) fn of(call: &Call, flags: u32) -> Option<Self> {
        let receives = matches!(call.route, Route::RecvFrom(_));
        let flags = flags << 2 | u32::from(receives) << 1 | u32::from(call.in_place);
        let Fingerprint { call: packed, count } = Fingerprint::new(&call.signature(), flags);
        (call.counts != Counts::Variable).then_some(Self { call: packed, count })
    }
}
