//! Plans one rank's call in a job that is not running, to see what a larger job would cost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use unisono_schedule::{Algorithm, Program};
use unisono_transport::{MemoryFile, Outbox, SharedRegion};
use unisono_types::{Collective, Counts, DataType, Fingerprint, Hosts, Op, Rank, Result};

use super::binder::Shape;
use super::binding::{Action, Binding, CACHE_LINE, Op as BoundOp, Operand};
use super::draft::{PIPELINE_DEPTH, pipeline_depth, whole_tile};
use super::relay::Harness;
use super::tiling::tile_bytes;
use crate::compression::Compression;
use crate::plan::Recipe;
use crate::schedules::{Catalogue, Site};
use crate::table::{Choice, Fabric};
use crate::{Call, Region, Route, Settings, Treatment, joining};

/// What a call on f32 heap buffers takes of one CPU rank, with the default settings.
#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    /// The table's choice.
    pub algorithm: Algorithm,
    /// From the look at the table until the Program was bound.
    pub planning: Duration,
    /// The ranks on other hosts that it talks to.
    pub connections: usize,
    /// The messages that it sends to those and receives from them, over all rounds.
    pub messages: usize,
    /// The bytes in them: sent, then received.
    pub network_bytes: [usize; 2],
    /// Its staging areas and mailboxes as far as the call uses them, its landing and its plan.
    pub memory_bytes: usize,
}

impl Forecast {
    /// That of `rank`, where a segment has `count` elements and any root is rank 0.
    pub fn new(hosts: &Hosts, rank: Rank, collective: Collective, count: usize) -> Result<Self> {
        let settings = &Settings::default();
        let schedules = Catalogue::new(Site { settings, hosts, runs_kernels: false }, false)?;
        let seats = hosts.members(hosts.host_of(rank)).len();
        let capacity = joining::capacity((settings, &schedules), hosts, seats, false);
        let region = SharedRegion::map(Arc::new(MemoryFile::create(0)?), capacity)?;
        let call = call_of(collective, count);
        let compression = Compression::new(settings.policy()?, false, None);
        let formats = compression.formats(call.treatment, call.data_type);
        let width = call.data_type.size();

        let start = Instant::now();
        let fabric = if hosts.count() > 1 { Fabric::Network } else { Fabric::Processes };
        let choice = Choice::for_call(settings, fabric, collective, hosts, count * width)?;
        let mut recipe = Recipe::staged(&call, choice, rank, hosts);
        recipe.lowering.packets = choice.protocol == unisono_schedule::Protocol::Packets;
        let program = recipe.lower(hosts)?;
        let room = tile_bytes((&region, false), hosts, &program, choice, count * width) / width;
        let tile = whole_tile(room, &call, choice, hosts.ranks())?;
        let shape = Shape {
            delivery: Default::default(),
            geometry: call.geometry(program.outline.pieces),
            hosts,
            widths: [width; 2],
            tile,
            depth: pipeline_depth(&call, &program.outline, tile, PIPELINE_DEPTH),
            widest: width,
            streaming: false,
            is_on_gpu: false,
            has_tiles: false,
            harness: &Harness::default(),
            formats: &formats,
            manner: 0,
        };
        let binding = Binding::new(&program, shape);
        let planning = start.elapsed();

        let (mut messages, mut network_bytes) = (0, [0; 2]);
        for op in &binding.ops {
            let direction = match op.action {
                Action::SendOnPort(_) => 0,
                Action::ReceiveOnPort(_) => 1,
                _ => continue,
            };
            let rounds = op.len.div_ceil(tile).max(1);
            messages += rounds;
            network_bytes[direction] += op.len * width + rounds * size_of::<Fingerprint>();
        }
        Ok(Self {
            algorithm: choice.algorithm,
            planning,
            connections: binding.ports.len(),
            messages,
            network_bytes,
            memory_bytes: memory_bytes(&region, &program, &binding),
        })
    }
}

fn call_of(collective: Collective, count: usize) -> Call {
    Call {
        collective,
        route: Route::Collective,
        counts: Counts::Uniform,
        data_type: DataType::F32,
        op: Op::Sum,
        scalar_address: None,
        root: 0,
        count,
        segments: None,
        input: Region::default(),
        output: Region::default(),
        in_place: false,
        is_explicit: false,
        treatment: Treatment::default(),
        is_among_coded_sends: false,
    }
}

fn memory_bytes(region: &SharedRegion, program: &Program, binding: &Binding) -> usize {
    let slot = (binding.longest.min(binding.tile) * binding.widths[0]).next_multiple_of(CACHE_LINE);
    let mailboxes = binding.receivers.len() * region.mailbox_lines() * CACHE_LINE;
    let operands = binding.ops.iter().map(|op| match &op.action {
        Action::Move(movement) => movement.sources.capacity() + movement.targets.capacity(),
        _ => 0,
    });
    let plan = binding.ops.capacity() * size_of::<BoundOp>()
        + operands.sum::<usize>() * size_of::<Operand>();
    Outbox::DEPTH * program.slots * slot + mailboxes + binding.landing_bytes + plan
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_reduce(hosts: usize, count: usize) -> Forecast {
        let hosts = Hosts::new((0..8 * hosts).map(|rank| rank / 8));
        Forecast::new(&hosts, 0, Collective::AllReduce, count).unwrap()
    }

    #[test]
    fn a_small_all_reduce_of_4096_ranks_takes_nine_exchanges() {
        let Forecast { connections, messages, .. } = all_reduce(512, 256);
        assert_eq!((connections, messages), (9, 18));
    }

    #[test]
    fn a_large_one_sends_the_least_and_needs_no_more_memory_for_more_data() {
        let [large, larger] = [1 << 26, 1 << 30].map(|count| all_reduce(4, count));
        let least = 2 * 3 * (size_of::<f32>() << 26) / 4 / 8;
        assert!(large.network_bytes.iter().all(|it| (least..least + least / 100).contains(it)));
        assert_eq!(large.memory_bytes, larger.memory_bytes);
    }
}
