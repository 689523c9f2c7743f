//! Makes a plan: it chooses how a call is carried out, and binds a Program to the call's counts.

use unisono_compute::{Reducer, Simd};
use unisono_observe::log;
use unisono_schedule::{Algorithm, Geometry, Outline, Program, Protocol, Share};
use unisono_types::{Collective, Counts, Error, Fingerprint, Hosts, Result};

use super::binder::Shape;
use super::binding::Binding;
use super::delivery::Delivery;
use super::planner::{Arguments, Plan};
use super::relay::Harness;
use super::sprint;
use super::tiling::{coded_tile, tile_bytes};
use crate::membership::Membership;
use crate::plan::{Blueprint, Recipe};
use crate::table::{Choice, Fabric};
use crate::{Call, Route};

/// How many rounds a message between hosts has to arrive in.
pub(super) const PIPELINE_DEPTH: usize = 2;
/// An output of this size would only push everything else out of the cache.
const STREAM_FROM: usize = 8 << 20;

/// A call for which the choices are made.
pub(crate) struct Draft<'a> {
    membership: &'a Membership,
    call: &'a Call,
    is_on_gpu: bool,
    pub(crate) recipe: Recipe,
    /// What all ranks have chosen alike, for segments of this size.
    pub(crate) agreed: Choice,
    agreed_bytes: usize,
    delivery: Delivery,
    /// Those of the schedule's ranks.
    hosts: Hosts,
    islands: Hosts,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(
        membership: &'a Membership,
        islands: &Hosts,
        is_on_gpu: bool,
        call: &'a Call,
        arguments: &Arguments,
    ) -> Result<Self> {
        let (settings, ranks) = (&membership.settings, membership.ranks());
        let is_collective = call.route == Route::Collective;
        let has_levels = is_collective && (islands.count() > 1 || islands.has_libraries());
        let fabric = match has_levels || arguments.is_remote {
            true => Fabric::Network,
            false => fabric_within_host(membership, is_on_gpu),
        };
        membership.schedules.note(membership.rank, call);
        let choose = |bytes| Choice::new(membership, (fabric, islands), call, bytes);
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
        let is_relayed = membership.is_mixed || (is_collective && membership.has_library);
        let may_lend = !is_on_gpu
            && !is_relayed
            && !call.treatment.is_coded()
            && settings.protocol != Some(Protocol::Bulk)
            && agreed.protocol != Protocol::Packets;

        let mut recipe = Recipe::staged(call, agreed, membership.rank, islands);
        recipe.is_remote_pair = arguments.is_remote;
        recipe.lowering.packets = agreed.protocol == Protocol::Packets;
        [recipe.lowering.lend_input, recipe.lowering.lend_output] =
            arguments.extents.map(|extent| may_lend && (lends_heap || extent.is_some()));
        let is_two_phase_sum = call.collective == Collective::AllReduce
            && (agreed.algorithm, agreed.schedule) == (Algorithm::TwoPhase, None);
        let is_allocated = arguments.extents[1].is_some_and(|it| !it.is_registered());
        let delivery = match may_lend && is_two_phase_sum && fabric != Fabric::Network {
            false => Delivery::None,
            true if is_allocated => Delivery::FillsAndOffers(call.output.bytes),
            true => Delivery::Fills,
        };
        // Staged results can go past the cache, which between chiplets halves the time. In a longer
        // call, reading the inputs from memory hides that gain from the trials of staging.
        let stages_result = call.collective == Collective::AllReduce
            && ranks == 2
            && agreed_bytes < STREAM_FROM
            && !is_allocated;
        recipe.lowering.lend_output &= lends_heap || !stages_result;
        let (hosts, islands) = (recipe.hosts(&membership.hosts), recipe.hosts(islands));
        Ok(Self {
            membership,
            call,
            is_on_gpu,
            recipe,
            agreed,
            agreed_bytes,
            delivery,
            hosts,
            islands,
        })
    }

    pub(crate) fn lower(&self) -> Result<Program> {
        Ok(self.recipe.lower_from(&self.blueprint()?, &self.hosts))
    }

    fn blueprint(&self) -> Result<Blueprint<'a>> {
        self.recipe.blueprint(&self.membership.schedules, &self.islands)
    }

    /// This rank's part of the schedule.
    pub(crate) fn share(&self) -> Result<(Outline, Share)> {
        let blueprint = self.blueprint()?;
        Ok((blueprint.outline, blueprint.share(self.recipe.rank)))
    }

    /// Lowers what is left of that part, for a mirror, in which no two chunks share memory.
    pub(crate) fn lower_relay(&self, outline: &Outline, relay: &Share) -> Program {
        let Recipe { rank, mut lowering, .. } = self.recipe;
        lowering.in_place = false;
        lowering.lower(outline, rank, |_| relay.clone(), |to| !self.hosts.are_together(to, rank))
    }

    pub(crate) fn bind(self, program: &Program, harness: &Harness) -> Result<Plan> {
        let Self {
            membership,
            call,
            is_on_gpu,
            recipe,
            agreed,
            agreed_bytes,
            delivery,
            hosts,
            islands,
        } = self;
        let (settings, ranks) = (&membership.settings, membership.ranks());
        let protocol = match recipe.lowering {
            _ if agreed.protocol == Protocol::Port => Protocol::Port,
            lowering if lowering.packets => Protocol::Packets,
            lowering if lowering.lend_input || lowering.lend_output => Protocol::Direct,
            _ => Protocol::Bulk,
        };

        let widest = recipe.widest(&program.outline, call.data_type);
        let formats = membership.compression.formats(call.treatment, call.data_type);
        let lag = call.treatment.depth.map_or(PIPELINE_DEPTH, |depth| usize::from(depth.get()) - 1);
        let room = match call.treatment.is_coded() {
            true => coded_tile(
                &membership.region,
                (&hosts, program),
                (&formats, widest),
                agreed_bytes / call.data_type.size(),
                lag,
            ),
            false => {
                let site = (&*membership.region, membership.is_mixed);
                tile_bytes(site, &hosts, program, agreed, agreed_bytes) / widest
            }
        };
        let tile = whole_tile(room, call, agreed, ranks)?;
        // In place, these overwrite what they have just read, which is in the cache already.
        let rereads =
            call.in_place && (call.collective.reduces() || call.collective == Collective::AllToAll);
        let depth = pipeline_depth(call, &program.outline, tile, lag);
        let shape = Shape {
            hosts: &hosts,
            depth,
            has_tiles: is_on_gpu
                && !call.treatment.is_coded()
                && membership.endpoint.has_gpu_pool(),
            is_on_gpu,
            geometry: call.geometry(program.outline.pieces),
            widths: [call.data_type.size(), call.data_type.accumulator().size()],
            tile,
            widest,
            streaming: call.output.bytes >= STREAM_FROM && !rereads && harness.places.is_none(),
            delivery,
            harness,
            formats: &formats,
            manner: call.treatment.manner(),
        };
        let binding = Binding::new(program, shape);
        let compressed = membership.label(call, &islands)?;
        let choice = Choice { protocol, compressed, ..agreed };
        let place = (is_on_gpu, membership.is_mixed);
        let memory = membership.compression.memory(call, binding.memory_words, place)?;
        log!(
            Plan,
            Debug,
            "rank {} has planned {} by {choice}: tiles of {tile}, depth {depth}",
            membership.rank,
            call.signature()
        );
        let simd = settings.simd.unwrap_or_else(Simd::best);
        let count = Fingerprint::count_in_manner(call.count, call.treatment.manner());
        Ok(Plan {
            choice,
            sprints: sprint::suits(&binding) && !membership.is_observed,
            binding,
            fingerprint: Fingerprint { count, ..Fingerprint::new(&call.signature(), 0) },
            formats,
            memory,
            reducer: Reducer::new(simd, call.data_type, call.op.operator(), ranks)?,
            simd,
        })
    }
}

/// The elements in a tile, where there is `room` for so many.
pub(super) fn whole_tile(room: usize, call: &Call, choice: Choice, ranks: usize) -> Result<usize> {
    if room < Geometry::GRAIN {
        let collective = call.collective;
        return Err(Error::unsupported(format!(
            "{collective} by {choice} on {ranks} ranks needs more messages in flight than a \
             mailbox holds; choose another UNISONO_ALGORITHM or UNISONO_PROTOCOL"
        )));
    }
    Ok(room / Geometry::GRAIN * Geometry::GRAIN)
}

/// How many rounds each stage is behind the one before: `lag`, if the call has enough of them.
pub(super) fn pipeline_depth(call: &Call, outline: &Outline, tile: usize, lag: usize) -> usize {
    let tiles = Geometry::piece_len(call.count, outline.pieces).div_ceil(tile);
    match outline.stages {
        // A send waits for nothing that its receiver does.
        _ if call.route != Route::Collective => 0,
        1 => 0,
        _ if call.counts == Counts::Variable => lag,
        _ => lag.min(tiles.saturating_sub(1)),
    }
}

fn fabric_within_host(membership: &Membership, is_on_gpu: bool) -> Fabric {
    let may_lend = membership.terms.single_copy && !is_on_gpu && !membership.is_mixed;
    match (may_lend, membership.is_one_process()) {
        (true, true) => Fabric::Threads,
        (true, false) if membership.terms.fast_kernel_copy => Fabric::SingleCopyProcesses,
        _ => Fabric::Processes,
    }
}
