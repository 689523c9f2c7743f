//! What both executors need to prepare a call: its Program, and a memo of plans.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unisono_schedule::{Algorithm, Codecs, Coding, Lowering, Outline, Program, Share};
use unisono_types::{Collective, Counts, DataType, Fingerprint, Hosts, Operator, Rank, Result};

use crate::{Call, Route};

/// Everything that a Program depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub(crate) algorithm: Algorithm,
    pub(crate) collective: Collective,
    pub(crate) root: Rank,
    pub(crate) rank: Rank,
    /// It is a send or receive whose other end is on another host.
    pub(crate) is_remote_pair: bool,
    /// Each host's partial result stays wide.
    pub(crate) is_widened: bool,
    pub(crate) codecs: Codecs,
    pub(crate) lowering: Lowering,
}

impl Recipe {
    /// The recipe for `call` on `rank`, with everything staged. A send or receive is one side of a
    /// schedule for two.
    pub(crate) fn staged(call: &Call, algorithm: Algorithm, rank: Rank, hosts: &Hosts) -> Self {
        let (rank, is_remote_pair) = match call.route {
            Route::Collective => (rank, false),
            Route::SendTo(peer) => (0, !hosts.are_together(rank, peer)),
            Route::RecvFrom(peer) => (1, !hosts.are_together(rank, peer)),
        };
        let (operator, data_type) = (call.op.operator(), call.data_type);
        // A host's sum may be out of these types' range where the average is not.
        let has_little_range = data_type.accumulator() != data_type && data_type != DataType::Bf16;
        let has_levels = hosts.count() > 1 || hosts.has_libraries();
        let is_widened = has_levels && operator == Operator::Avg && has_little_range;
        let premultiplied = operator == Operator::PreMulSum;
        let lowering = Lowering { in_place: call.in_place, premultiplied, ..Lowering::default() };
        Self {
            algorithm,
            collective: call.collective,
            root: call.root,
            rank,
            is_remote_pair,
            is_widened,
            codecs: call.treatment.scopes(),
            lowering,
        }
    }

    /// The hosts of its schedule, given those of the communicator.
    pub(crate) fn hosts(&self, all: &Hosts) -> Hosts {
        if self.collective == Collective::SendRecv {
            Hosts::new([false, self.is_remote_pair])
        } else {
            all.clone()
        }
    }

    pub(crate) fn lower(&self, all: &Hosts) -> Result<Program> {
        let hosts = self.hosts(all);
        self.lower_among(&hosts, &hosts)
    }

    /// The schedule is for `islands`, each of which may span several `hosts`.
    pub(crate) fn lower_among(&self, islands: &Hosts, hosts: &Hosts) -> Result<Program> {
        let outline = self.outline(islands)?;
        let share_of = |rank| self.share(&outline, islands, rank);
        let is_remote = |peer| !hosts.are_together(peer, self.rank);
        Ok(self.lowering.lower(&outline, self.rank, share_of, is_remote))
    }

    pub(crate) fn outline(&self, islands: &Hosts) -> Result<Outline> {
        let outline = self.algorithm.outline(self.collective, islands, self.root)?;
        let outline = if self.is_widened { outline.widened() } else { outline };
        Ok(if self.codecs == Codecs::default() { outline } else { outline.coded() })
    }

    pub(crate) fn share(&self, outline: &Outline, islands: &Hosts, rank: Rank) -> Share {
        let share = self.algorithm.share(outline, islands, rank);
        if self.codecs == Codecs::default() {
            return share;
        }
        share.coded(rank, |ends, form| {
            let scope =
                self.codecs.of_message((self.algorithm, self.collective), islands, ends, form)?;
            Some(Coding { codec: scope as u8, wide: self.lowering.is_wide(form) })
        })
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
