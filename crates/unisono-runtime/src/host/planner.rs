//! Prepares calls for the host executor, once for each shape of call.

use std::sync::Arc;

use unisono_compute::{Reducer, Simd};
use unisono_schedule::Program;
use unisono_transport::{Extent, Heap};
use unisono_types::{Fingerprint, Hosts, Rank, Result};

use super::binding::Binding;
use super::draft::Draft;
use super::relay::{Gate, Harness};
use crate::compression::{CodecMemory, Formats};
use crate::membership::Membership;
use crate::plan::{Cache, PlanKey, Recipe};
use crate::table::Choice;
use crate::{Call, Region, Route};

/// From this size, waiting for peers to finish with an allocated buffer costs less than staging it.
pub(super) const LEND_FROM: usize = 16 << 10;

/// All that a call needs apart from its pointers and scalar.
pub(crate) struct Plan {
    pub(crate) choice: Choice,
    pub(super) binding: Binding,
    /// It suits [`sprint`].
    pub(super) sprints: bool,
    pub(crate) fingerprint: Fingerprint,
    pub(super) reducer: Reducer,
    pub(super) simd: Simd,
    pub(super) formats: Formats,
    /// What its codecs keep between calls, if anything.
    pub(super) memory: Option<Arc<CodecMemory>>,
}

/// What differs between calls with the same plan.
#[derive(Clone, Copy)]
pub(crate) struct Arguments {
    pub(super) route: Route,
    /// It is a send or receive whose peer is on another host.
    pub(crate) is_remote: bool,
    /// The input's address, then the output's.
    pub(super) addresses: [usize; 2],
    /// The allocations that hold them, where they are the library's.
    pub(super) extents: [Option<Extent>; 2],
    pub(super) scalar: u64,
    pub(super) is_scalar_address: bool,
}

impl Arguments {
    /// With no buffer known to be the library's.
    #[inline]
    pub(crate) fn of(call: &Call, rank: Rank, hosts: &Hosts) -> Self {
        Self {
            route: call.route,
            is_remote: call.route.peer().is_some_and(|peer| !hosts.are_together(rank, peer)),
            addresses: [call.input.address, call.output.address],
            extents: [None; 2],
            scalar: call.scalar(),
            is_scalar_address: call.scalar_address.is_some(),
        }
    }

    /// For a relay, whose chunks and scalar are in the mirror that starts with `gate`.
    pub(crate) fn in_mirror(self, gate: usize) -> Self {
        let copy = (gate + std::mem::offset_of!(Gate, scalar)) as u64;
        let scalar = if self.is_scalar_address { copy } else { self.scalar };
        Self { addresses: [gate; 2], scalar, ..self }
    }

    #[inline]
    pub(super) fn scalar_on_host(&self) -> u64 {
        if !self.is_scalar_address {
            return self.scalar;
        }
        // SAFETY: only a relay folds on the host with an address, and its gate lasts for the call.
        unsafe { std::ptr::with_exposed_provenance::<u64>(self.scalar as usize).read() }
    }
}

pub(crate) struct Planner {
    pub(crate) heap: Heap,
    rank: Rank,
    hosts: Hosts,
    is_on_gpu: bool,
    programs: Cache<Recipe, Program>,
    plans: Cache<PlanKey, Plan>,
}

impl Planner {
    pub(crate) fn new(membership: &Membership, is_on_gpu: bool) -> Self {
        Self {
            heap: Heap::default(),
            rank: membership.rank,
            hosts: membership.hosts.clone(),
            is_on_gpu,
            programs: Cache::default(),
            plans: Cache::default(),
        }
    }

    pub(crate) fn forget(&mut self) {
        self.plans = Cache::default();
    }

    #[inline]
    pub(crate) fn arguments(&self, call: &Call) -> Arguments {
        let extent = |region: &Region| {
            if region.bytes < LEND_FROM {
                None
            } else {
                self.heap.find(region.address, region.bytes)
            }
        };
        let extents = [extent(&call.input), extent(&call.output)];
        Arguments { extents, ..Arguments::of(call, self.rank, &self.hosts) }
    }

    /// The plan, if this shape of call has been seen.
    #[inline]
    pub(crate) fn known(&self, call: &Call, arguments: &Arguments) -> Option<&Arc<Plan>> {
        self.plans.get(&key(call, arguments)?)
    }

    pub(crate) fn plan(
        &mut self,
        membership: &Membership,
        call: &Call,
        arguments: &Arguments,
    ) -> Result<Arc<Plan>> {
        let Self { is_on_gpu, programs, plans, .. } = self;
        let mut make = || {
            let draft = Draft::new(membership, &membership.islands, *is_on_gpu, call, arguments)?;
            let program = programs.get_or_make(draft.recipe, || draft.lower())?;
            draft.bind(&program, &Harness::default())
        };
        match key(call, arguments) {
            Some(key) => plans.get_or_make(key, make),
            None => make().map(Arc::new),
        }
    }
}

#[inline]
fn key(call: &Call, arguments: &Arguments) -> Option<PlanKey> {
    let [input, output] = &arguments.extents;
    let flags = [arguments.is_remote, input.is_some(), output.is_some()];
    PlanKey::of(call, flags.into_iter().fold(0, |all, flag| all << 1 | u32::from(flag)))
}
