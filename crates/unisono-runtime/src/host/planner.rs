//! Prepares calls for the host executor, once for each shape of call.

use std::sync::Arc;

use unisono_compute::{Reducer, Simd};
use unisono_observe::log;
use unisono_schedule::{Geometry, Program, Protocol};
use unisono_transport::{Extent, Heap, Traffic, payload_capacity};
use unisono_types::{Collective, Counts, Error, Fingerprint, Hosts, Rank, Result};

use super::binder::Shape;
use super::binding::{Binding, CACHE_LINE};
use super::sprint;
use crate::membership::Membership;
use crate::plan::{Cache, PlanKey, Recipe};
use crate::table::{Choice, Fabric};
use crate::{Call, Region, Route};

/// What a round stages in all. It stays in the cache, and its meetings cost little beside it.
const ROUND_BYTES: usize = 256 << 10;
/// Below this, tiles cost more in messages than they gain in cache.
const SMALLEST_TILE: usize = 8 << 10;
/// What a round moves in all where it crosses the network, whose messages cost much more.
const NETWORK_ROUND_BYTES: usize = 1 << 20;
/// The least, the most for a short chunk, and the most for a long one. Linux handles just under
/// 64 KiB as one packet, and the greater two fill whole ones.
const NETWORK_TILE_BYTES: [usize; 3] = [16 << 10, 127 << 10, 254 << 10];
/// In a longer chunk, filling the pipeline matters less than the cost of each message.
const SHORT_CHUNK_BYTES: usize = 2 << 20;
/// How many rounds a message between hosts has to arrive in.
const PIPELINE_DEPTH: usize = 2;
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
    /// It is a send or receive whose peer is on another host.
    pub(super) is_remote: bool,
    /// The input's address, then the output's.
    pub(super) addresses: [usize; 2],
    /// The allocations that hold them, where they are the library's.
    pub(super) extents: [Option<Extent>; 2],
    pub(super) scalar: u64,
    pub(super) is_scalar_address: bool,
}

pub(crate) struct Planner {
    pub(crate) heap: Heap,
    rank: Rank,
    hosts: Hosts,
    is_on_gpu: bool,
    /// What joins the ranks of this host.
    fabric: Fabric,
    programs: Cache<Recipe, Program>,
    plans: Cache<PlanKey, Plan>,
}

impl Planner {
    pub(crate) fn new(membership: &Membership, is_on_gpu: bool) -> Self {
        let may_lend = membership.terms.single_copy && !is_on_gpu && !membership.is_mixed;
        let fabric = match (may_lend, membership.is_one_process()) {
            (true, true) => Fabric::Threads,
            (true, false) if membership.terms.fast_strings => Fabric::SingleCopyProcesses,
            _ => Fabric::Processes,
        };
        Self {
            heap: Heap::default(),
            rank: membership.rank,
            hosts: membership.hosts.clone(),
            is_on_gpu,
            fabric,
            programs: Cache::default(),
            plans: Cache::default(),
        }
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
            is_remote: matches!(call.route, Route::SendTo(peer) | Route::RecvFrom(peer) if !self.hosts.are_together(self.rank, peer)),
            addresses: [call.input.address, call.output.address],
            extents: [extent(&call.input), extent(&call.output)],
            scalar: call.scalar(),
            is_scalar_address: call.scalar_address.is_some(),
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
        let Self { is_on_gpu, fabric, programs, plans, .. } = self;
        let mut make = || Plan::new(membership, (*is_on_gpu, *fabric), programs, call, arguments);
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

impl Plan {
    fn new(
        membership: &Membership,
        (is_on_gpu, fabric): (bool, Fabric),
        programs: &mut Cache<Recipe, Program>,
        call: &Call,
        arguments: &Arguments,
    ) -> Result<Self> {
        let (settings, ranks) = (&membership.settings, membership.ranks());
        let crosses_hosts =
            arguments.is_remote || (call.route == Route::Collective && membership.spans_hosts());
        let fabric = if crosses_hosts { Fabric::Network } else { fabric };
        let choose =
            |bytes| Choice::for_call(settings, fabric, call.collective, &membership.hosts, bytes);
        // With variable counts no size is known to all ranks, and they must cut tiles alike.
        let variable = call.counts == Counts::Variable;
        let agreed_bytes = if variable { usize::MAX } else { call.count * call.data_type.size() };
        let agreed = choose(agreed_bytes)?;
        // Whether to lend is the sender's business alone, so there its own size can decide.
        let own = if variable {
            choose(call.input.bytes.max(call.output.bytes) / ranks)?
        } else {
            agreed
        };
        let lends_heap = own.protocol == Protocol::Direct && membership.terms.single_copy;
        let may_lend = !is_on_gpu
            && !membership.is_mixed
            && settings.protocol != Some(Protocol::Bulk)
            && agreed.protocol != Protocol::Packets;

        let mut recipe = Recipe::staged(call, agreed.algorithm, membership.rank, &membership.hosts);
        recipe.lowering.packets = agreed.protocol == Protocol::Packets;
        [recipe.lowering.lend_input, recipe.lowering.lend_output] =
            arguments.extents.map(|extent| may_lend && (lends_heap || extent.is_some()));
        let program = programs.get_or_make(recipe, || recipe.lower(&membership.hosts))?;
        let protocol = match recipe.lowering {
            lowering if lowering.packets => Protocol::Packets,
            lowering if lowering.lend_input || lowering.lend_output => Protocol::Direct,
            _ => Protocol::Bulk,
        };

        let widest = recipe.widest(&program.outline, call.data_type);
        let hosts = recipe.hosts(&membership.hosts);
        let room = tile_bytes(membership, &hosts, &program, agreed.protocol, agreed_bytes) / widest;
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
        let tiles = Geometry::piece_len(call.count, program.outline.pieces).div_ceil(tile);
        let depth = match program.outline.stages {
            // A send waits for nothing that its receiver does.
            _ if call.route != Route::Collective => 0,
            1 => 0,
            _ if variable => PIPELINE_DEPTH,
            _ => PIPELINE_DEPTH.min(tiles.saturating_sub(1)),
        };
        let shape = Shape {
            hosts: &hosts,
            depth,
            is_on_gpu,
            geometry: call.geometry(program.outline.pieces),
            widths: [call.data_type.size(), call.data_type.accumulator().size()],
            tile,
            widest,
            streaming: call.output.bytes >= STREAM_FROM && !rereads,
        };
        let (binding, choice) = (Binding::new(&program, shape), Choice { protocol, ..agreed });
        log!(
            Plan,
            Debug,
            "rank {} has planned {} by {choice}: tiles of {tile}, depth {depth}",
            membership.rank,
            call.signature()
        );
        let simd = settings.simd.unwrap_or_else(Simd::best);
        Ok(Self {
            choice,
            sprints: sprint::suits(&binding) && !membership.is_observed,
            binding,
            fingerprint: Fingerprint::new(&call.signature(), 0),
            reducer: Reducer::new(simd, call.data_type, call.op.operator(), ranks)?,
            simd,
        })
    }
}

/// The size of a tile of the widest elements, for segments of `bytes`. All ranks arrive at the same.
fn tile_bytes(
    membership: &Membership,
    hosts: &Hosts,
    program: &Program,
    protocol: Protocol,
    bytes: usize,
) -> usize {
    let (outline, region) = (&program.outline, &membership.region);
    let is_pair = outline.collective == Collective::SendRecv;
    if is_pair && hosts.count() > 1 {
        return NETWORK_TILE_BYTES[2];
    }
    let traffic = if is_pair { Traffic::Pair } else { Traffic::Collective };
    let slots = outline.slots.max(1);
    let most = region.area_bytes(traffic) / slots / CACHE_LINE * CACHE_LINE;
    // Half the mailbox, so that a round can be sent while the last is being read.
    let lines = region.mailbox_lines() / 2 / outline.messages_per_pair.max(1);
    match protocol {
        _ if lines == 0 => 0,
        Protocol::Packets => payload_capacity(lines).min(most),
        _ if hosts.count() > 1 => {
            let [least, short, long] = NETWORK_TILE_BYTES;
            let greatest = if bytes / outline.pieces <= SHORT_CHUNK_BYTES { short } else { long };
            (NETWORK_ROUND_BYTES / slots.max(outline.ranks)).clamp(least, greatest).min(most)
        }
        // A GPU takes some ten microseconds to begin a move.
        Protocol::Bulk if membership.is_mixed => most,
        Protocol::Bulk => (ROUND_BYTES / slots).max(SMALLEST_TILE).min(most),
        Protocol::Direct => most,
    }
}
