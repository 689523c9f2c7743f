//! Prepares calls on host buffers, once for each shape of call.

use std::sync::Arc;

use unisono_compute::{Reducer, Simd};
use unisono_schedule::{Geometry, Program, Protocol};
use unisono_transport::{Extent, Heap, Traffic, payload_capacity};
use unisono_types::{Collective, Counts, Error, Fingerprint, Result};

use super::binding::{Binding, CACHE_LINE, Shape};
use super::sprint;
use crate::membership::Membership;
use crate::plan::{Cache, PlanKey, Recipe};
use crate::table::{Choice, Fabric};
use crate::{Call, Region, Route};

/// What a round stages in all. It stays in the cache, and its meetings cost little beside it.
const ROUND_BYTES: usize = 256 << 10;
/// Below this, tiles cost more in messages than they gain in cache.
const SMALLEST_TILE: usize = 8 << 10;
/// From this size, waiting for peers to finish with an allocated buffer costs less than staging it.
pub(super) const LEND_FROM: usize = 16 << 10;
/// An output of this size would only push everything else out of the cache.
const STREAM_FROM: usize = 8 << 20;

/// All that a call needs apart from its pointers and scalar.
pub(crate) struct Plan {
    pub(crate) choice: Choice,
    pub(super) binding: Binding,
    /// It suits [`sprint`].
    pub(super) sprints: bool,
    pub(super) fingerprint: Fingerprint,
    pub(super) reducer: Reducer,
    pub(super) simd: Simd,
}

/// What differs between calls with the same plan.
#[derive(Clone, Copy)]
pub(crate) struct Arguments {
    pub(super) route: Route,
    /// The input's address, then the output's.
    pub(super) addresses: [usize; 2],
    /// The allocations that hold them, where they are the library's.
    pub(super) extents: [Option<Extent>; 2],
    pub(super) scalar: u64,
}

pub(crate) struct Planner {
    pub(crate) heap: Heap,
    fabric: Fabric,
    programs: Cache<Recipe, Program>,
    plans: Cache<PlanKey, Plan>,
}

impl Planner {
    pub(crate) fn new(membership: &Membership) -> Self {
        let fabric = match (membership.single_copy, membership.is_one_process()) {
            (true, true) => Fabric::Threads,
            (true, false) if membership.fast_strings => Fabric::SingleCopyProcesses,
            _ => Fabric::Processes,
        };
        Self { heap: Heap::default(), fabric, programs: Cache::default(), plans: Cache::default() }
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
        Arguments {
            route: call.route,
            addresses: [call.input.address, call.output.address],
            extents: [extent(&call.input), extent(&call.output)],
            scalar: call.op.scalar_bits(),
        }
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
        let Self { fabric, programs, plans, .. } = self;
        let mut make = || Plan::new(membership, *fabric, programs, call, arguments);
        match key(call, arguments) {
            Some(key) => plans.get_or_make(key, make),
            None => make().map(Arc::new),
        }
    }
}

#[inline]
fn key(call: &Call, arguments: &Arguments) -> Option<PlanKey> {
    let [input, output] = &arguments.extents;
    PlanKey::of(call, u32::from(input.is_some()) << 1 | u32::from(output.is_some()))
}

impl Plan {
    fn new(
        membership: &Membership,
        fabric: Fabric,
        programs: &mut Cache<Recipe, Program>,
        call: &Call,
        arguments: &Arguments,
    ) -> Result<Self> {
        let (settings, ranks) = (&membership.settings, membership.ranks());
        let choose = |bytes| Choice::for_call(settings, fabric, call.collective, ranks, bytes);
        // With variable counts no size is known to all ranks, and they must cut tiles alike.
        let variable = call.counts == Counts::Variable;
        let agreed =
            choose(if variable { usize::MAX } else { call.count * call.data_type.size() })?;
        // Whether to lend is the sender's business alone, so there its own size can decide.
        let own = if variable {
            choose(call.input.bytes.max(call.output.bytes) / ranks)?
        } else {
            agreed
        };
        let lends_heap = own.protocol == Protocol::Direct && membership.single_copy;
        let may_lend =
            settings.protocol != Some(Protocol::Bulk) && agreed.protocol != Protocol::Packets;

        let mut recipe = Recipe::staged(call, agreed.algorithm, membership.rank, ranks);
        recipe.lowering.packets = agreed.protocol == Protocol::Packets;
        [recipe.lowering.lend_input, recipe.lowering.lend_output] =
            arguments.extents.map(|extent| may_lend && (lends_heap || extent.is_some()));
        let program = programs.get_or_make(recipe, || recipe.lower())?;
        let protocol = match recipe.lowering {
            lowering if lowering.packets => Protocol::Packets,
            lowering if lowering.lend_input || lowering.lend_output => Protocol::Direct,
            _ => Protocol::Bulk,
        };

        let widest = recipe.widest(&program.outline, call.data_type);
        let room = tile_bytes(membership, call, &program, agreed.protocol) / widest;
        let tile = room / Geometry::GRAIN * Geometry::GRAIN;
        if tile == 0 {
            let collective = call.collective;
            return Err(Error::unsupported(format!(
                "{collective} by {agreed} on {ranks} ranks needs more messages in flight than a \
                 mailbox holds; choose another UNISONO_ALGORITHM or UNISONO_PROTOCOL"
            )));
        }
        // In place, these overwrite what they have just read, which is in the cache already.
        let rereads =
            call.in_place && (call.collective.reduces() || call.collective == Collective::AllToAll);
        let shape = Shape {
            geometry: call.geometry(program.outline.pieces),
            widths: [call.data_type.size(), call.data_type.accumulator().size()],
            tile,
            widest,
            streaming: call.output.bytes >= STREAM_FROM && !rereads,
        };
        let binding = Binding::new(&program, shape);
        let simd = settings.simd.unwrap_or_else(Simd::best);
        Ok(Self {
            choice: Choice { protocol, ..agreed },
            sprints: sprint::suits(&binding),
            binding,
            fingerprint: Fingerprint::new(&call.signature(), 0),
            reducer: Reducer::new(simd, call.data_type, call.op.operator(), ranks)?,
            simd,
        })
    }
}

/// The size of a tile of the widest elements. All ranks arrive at the same.
fn tile_bytes(
    membership: &Membership,
    call: &Call,
    program: &Program,
    protocol: Protocol,
) -> usize {
    let (outline, region) = (&program.outline, &membership.region);
    let traffic = if call.route == Route::Collective { Traffic::Collective } else { Traffic::Pair };
    let slots = outline.slots.max(1);
    let most = region.area_bytes(traffic) / slots / CACHE_LINE * CACHE_LINE;
    // Half the mailbox, so that a round can be sent while the last is being read.
    let lines = region.mailbox_lines() / 2 / outline.messages_per_pair.max(1);
    match protocol {
        _ if lines == 0 => 0,
        Protocol::Packets => payload_capacity(lines).min(most),
        Protocol::Bulk => (ROUND_BYTES / slots).max(SMALLEST_TILE).min(most),
        Protocol::Direct => most,
    }
}
