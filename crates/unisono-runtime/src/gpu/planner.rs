//! Prepares collectives on GPU buffers, once for each shape of call.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytemuck::Zeroable;
use rustc_hash::FxHashMap;
use unisono_device::kernel::abi::{self, Arguments, Part};
use unisono_device::kernel::{Specialty, Table, switch_reduces};
use unisono_observe::log;
use unisono_schedule::{Channel, Geometry, Lowering, Program, Protocol, Segment, Segments};
use unisono_transport::Traffic;
use unisono_types::{Collective, Counts, DataType, Error, Fingerprint, Result};

use super::heat::Heat;
use super::resources::Resources;
use super::tiling::Tiling;
use crate::Call;
use crate::membership::Membership;
use crate::plan::{Cache, PlanKey, Recipe};
use crate::table::{Choice, Fabric};

/// A Program, ready for the kernel.
struct Compiled {
    program: Program,
    table: Arc<Table>,
    heat: FxHashMap<Specialty, Option<Arc<Heat>>>,
    /// No rank stages anything, however it places its buffers, so tiles can be of any size.
    is_unstaged: bool,
    /// The most that any rank uses, however it places its buffers.
    slots: usize,
    /// The table's address, once it has been needed outside a launch's arguments.
    spilled: Option<u64>,
}

/// All that a collective needs apart from its pointers and scalar.
pub(super) struct Plan {
    pub(super) choice: Choice,
    /// The kernel's element type: bytes, unless the call reduces.
    pub(super) element: DataType,
    pub(super) arguments: Arguments,
    pub(super) blocks: u32,
    /// A launch for each: one, unless the rank takes turns on its GPU.
    pub(super) parts: Vec<Part>,
    /// Set if a specialised kernel could run it.
    pub(super) heat: Option<Arc<Heat>>,
}

#[derive(Default)]
pub(super) struct Planner {
    /// Never forgotten, since graphs may point to their spilled tables. There are only so many.
    programs: FxHashMap<(Recipe, bool), Compiled>,
    plans: Cache<PlanKey, Plan>,
}

impl Planner {
    /// `registered` says of the input and the output whether peers can read it where it is.
    pub(super) fn plan(
        &mut self,
        resources: &Resources,
        call: &Call,
        registered: [bool; 2],
    ) -> Result<Arc<Plan>> {
        let mut make = || Plan::new(resources, &mut self.programs, call, registered);
        match PlanKey::of(call, u32::from(registered[0]) << 1 | u32::from(registered[1])) {
            Some(key) => self.plans.get_or_make(key, make),
            None => make().map(Arc::new),
        }
    }
}

/// Whether registered buffers are worth lending, where others would be staged.
pub(super) fn lends_registered(resources: &Resources) -> bool {
    match (resources.fabric, resources.membership.settings.protocol) {
        (Fabric::DirectGpus, _) | (_, Some(Protocol::Bulk)) => false,
        // A lender waits for its readers in the kernel, which costs a process a whole turn.
        (Fabric::TimeSlicedGpu, None) => false,
        _ => true,
    }
}

/// The table's choice, with staging in place of what this communicator cannot reach directly.
pub(super) fn choose(resources: &Resources, call: &Call, may_lend: bool) -> Result<Choice> {
    let membership = &resources.membership;
    // With variable counts no size is known to all ranks, and they must choose alike.
    let bytes = if call.counts == Counts::Variable {
        usize::MAX
    } else {
        call.count * call.data_type.size()
    };
    let choice = Choice::new(membership, (resources.fabric, &membership.hosts), call, bytes)?;
    let (data_type, operator) = (call.data_type, call.op.operator());
    let is_barred = match (choice.protocol, choice.schedule) {
        (Protocol::Direct, _) => !may_lend,
        (Protocol::Switch, _) if switch_reduces(data_type, operator) => false,
        (Protocol::Switch, Some(schedule)) => {
            return Err(Error::unsupported(format!(
                "schedule `{}` uses the switch, which has no {operator} of {data_type}",
                schedule.name
            )));
        }
        (protocol, _) => protocol == Protocol::Switch,
    };
    Ok(if is_barred { Choice { protocol: Protocol::Bulk, ..choice } } else { choice })
}

impl Compiled {
    /// If `all_lend`, every rank has this recipe, apart from whether its call is in place.
    fn new(
        recipe: Recipe,
        membership: &Membership,
        has_wide: bool,
        all_lend: bool,
    ) -> Result<Self> {
        let hosts = &membership.hosts;
        let blueprint = recipe.blueprint(&membership.schedules, hosts)?;
        let program = recipe.lower_from(&blueprint, hosts);
        let slots_of = |rank, in_place| {
            let lowering = Lowering { in_place, ..recipe.lowering };
            Recipe { rank, lowering, ..recipe }.lower_from(&blueprint, hosts).slots
        };
        let ranks = 0..hosts.ranks();
        let is_unstaged = all_lend
            && recipe.channel.is_none()
            && ranks.clone().all(|rank| slots_of(rank, true) == 0);
        let slots = if is_unstaged {
            0
        } else if all_lend && recipe.channel == Some(Channel::Port) {
            // The outline also counts the slots that lending saves, which would shorten the copies.
            ranks.map(|rank| slots_of(rank, true).max(slots_of(rank, false))).max().unwrap_or(0)
        } else {
            program.outline.slots
        };
        let table = Arc::new(Table::new(&program, has_wide)?);
        Ok(Self { table, heat: FxHashMap::default(), program, is_unstaged, slots, spilled: None })
    }
}

impl Plan {
    fn new(
        resources: &Resources,
        programs: &mut FxHashMap<(Recipe, bool), Compiled>,
        call: &Call,
        registered: [bool; 2],
    ) -> Result<Self> {
        let (membership, layout) = (&resources.membership, resources.layout);
        let mut choice = choose(resources, call, resources.fabric == Fabric::DirectGpus)?;
        membership.schedules.note(membership.rank, call);
        let mut recipe = Recipe::staged(call, choice, membership.rank, &membership.hosts);
        let is_engine = matches!(choice.protocol, Protocol::Port | Protocol::Switch);
        recipe.channel = is_engine.then_some(choice.protocol.channel());
        let lends = choice.protocol == Protocol::Direct;
        let packets = choice.protocol == Protocol::Packets;
        // Copy engines fetch from the callers' buffers wherever threads could.
        let reaches =
            lends || (choice.protocol == Protocol::Port && resources.fabric == Fabric::DirectGpus);
        // That is this rank's own business: tiles are as if it staged, and peers only read.
        let [lend_input, lend_output] = registered.map(|it| reaches || (it && !packets));
        if (lend_input || lend_output) && !is_engine {
            choice.protocol = Protocol::Direct;
        }
        // A root that wrote to all its peers would do the work of all their blocks with its own.
        let is_fetched = matches!(call.collective, Collective::Broadcast | Collective::Scatter);
        let peers_write = lends && !is_fetched;
        recipe.lowering =
            Lowering { packets, peers_write, lend_input, lend_output, ..recipe.lowering };
        let element = if call.collective.reduces() { call.data_type } else { DataType::U8 };
        let key = (recipe, element.accumulator() != element);
        let compiled = match programs.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Compiled::new(recipe, membership, key.1, reaches)?),
        };
        let outline = compiled.program.outline;

        let scale = call.data_type.size() / element.size();
        let scaled = |segments: &[Segment]| -> Vec<Segment> {
            segments
                .iter()
                .map(|it| Segment { start: it.start * scale, len: it.len * scale })
                .collect()
        };
        let lists =
            call.segments.as_ref().map(|lists| [scaled(&lists.input), scaled(&lists.output)]);
        let count = call.count * scale;
        let [input, output] = match &lists {
            Some(lists) => lists.each_ref().map(|list| Segments::Variable(list)),
            None => [Segments::Uniform(count); 2],
        };
        let longest = lists.iter().flatten().flatten().map(|it| it.len).max().unwrap_or(count);
        let piece = Geometry::piece_len(longest, outline.pieces);

        let widest = recipe.widest(&outline, element);
        let tiling = Tiling {
            layout,
            traffic: Traffic::Collective,
            packets: packets
                || choice.schedule.is_some_and(|it| it.channels.contains(&Channel::Packets)),
            messages: outline.messages_per_pair,
            port: choice.protocol == Protocol::Port,
            slots: compiled.slots,
        };
        let agreed_bytes = lists.is_none().then_some(piece * widest);
        let tile = tiling.tile_bytes(agreed_bytes) / widest;
        if tile == 0 {
            let (collective, ranks) = (call.collective, layout.ranks);
            return Err(Error::unsupported(format!(
                "{collective} by {choice} on {ranks} ranks does not fit the GPU's channels; lower \
                 UNISONO_GPU_BLOCKS, or choose another UNISONO_ALGORITHM or UNISONO_PROTOCOL"
            )));
        }
        let tiles = piece.div_ceil(tile).max(1);
        let blocks = tiles.min(layout.blocks);
        log!(
            Plan,
            Debug,
            "rank {} has planned {} by {choice}: {tiles} tiles of {tile} on {blocks} blocks",
            membership.rank,
            call.signature()
        );

        let mut arguments = Arguments::zeroed();
        arguments.setup = *resources.setup(Traffic::Collective);
        resources.offload.equip(&mut arguments.setup, &compiled.program)?;
        arguments.call = abi::Call {
            count: count as u64,
            piece: piece as u64,
            tiles: tiles as u64,
            tile: tile as u32,
            slot_bytes: if compiled.program.slots == 0 { 0 } else { (tile * widest) as u32 },
            signature: Fingerprint::new(&call.signature(), 0).call as u32,
            op: call.op.operator() as u32,
            count_shift: scale.ilog2(),
            pieces: outline.pieces as u32,
            entries: compiled.table.entries.len() as u32,
            phases: compiled.table.waits.len() as u32,
            flush: compiled.program.flush.iter().map(|peer| 1 << peer).sum(),
            variable: lists.is_some().into(),
            lends: reaches.into(),
            ..abi::Call::default()
        };
        fill_blob(&mut arguments, resources, compiled, lists.as_ref())?;

        let geometry = Geometry { input, output, pieces: outline.pieces };
        let parts =
            cut(resources, &compiled.table, geometry, tile * blocks, tiles.div_ceil(blocks));
        let specialty = Specialty {
            element,
            operator: call.op.operator(),
            ranks: layout.ranks,
            flush: arguments.call.flush,
            // Such tiles are limited only by their 32 bits.
            is_one_round: compiled.is_unstaged && !tiling.packets && tiles == blocks,
        };
        let is_offloaded = arguments.setup.port != 0 || arguments.setup.multicast != 0;
        let is_plain =
            lists.is_none() && !is_offloaded && resources.fabric != Fabric::TimeSlicedGpu;
        let heat =
            compiled.heat.entry(specialty).or_insert_with(|| Heat::new(&compiled.table, specialty));
        let heat = heat.clone().filter(|_| is_plain && membership.settings.gpu_specialise);
        Ok(Self { choice, element, arguments, blocks: blocks as u32, parts, heat })
    }
}

fn fill_blob(
    arguments: &mut Arguments,
    resources: &Resources,
    compiled: &mut Compiled,
    lists: Option<&[Vec<Segment>; 2]>,
) -> Result<()> {
    let mut words: Vec<[u64; 2]> = Vec::new();
    for index in 0..resources.layout.ranks {
        let segment = |list: &Vec<Segment>| {
            list.get(index).map_or([0; 2], |it| [it.start as u64, it.len as u64])
        };
        words.extend(lists.into_iter().flatten().map(segment));
    }
    let (segments, rest) = arguments.blob.split_at_mut(size_of_val(&words[..]));
    segments.copy_from_slice(bytemuck::cast_slice(&words));
    arguments.table_offset = segments.len() as u32;
    let table: &[u8] = bytemuck::cast_slice(&compiled.table.entries);
    match rest.get_mut(..table.len()) {
        Some(room) => room.copy_from_slice(table),
        None => {
            let address = compiled.spilled.map_or_else(|| resources.publish(table), Ok)?;
            arguments.spilled_table = *compiled.spilled.insert(address);
        }
    }
    Ok(())
}

/// Cuts a call into launches. A kernel that spun for a process on the same GPU would use up its
/// whole turn, so there the stream waits instead, and the kernel then finds its messages at once.
fn cut(
    resources: &Resources,
    table: &Table,
    geometry: Geometry<'_>,
    round_len: usize,
    rounds: usize,
) -> Vec<Part> {
    let sliced_peers = resources.setup(Traffic::Collective).sliced_peers;
    let phases = table.waits.len() as u32;
    let part = |rounds, phases| Part { rounds, phases, ..Part::default() };
    let mut parts = Vec::new();
    if sliced_peers == 0 {
        parts.push(part([0, rounds as u32], [0, phases]));
    }
    for round in (0..rounds as u32).filter(|_| sliced_peers != 0) {
        for (phase, messages) in (0..).zip(&table.waits) {
            let exists =
                |extent| round == 0 || round as usize * round_len < geometry.span(extent).len;
            let senders = messages.iter().filter(|message| exists(message.extent));
            let awaited = senders.fold(0, |all, message| all | 1 << message.peer) & sliced_peers;
            if awaited != 0 {
                if parts.is_empty() {
                    parts.push(part([0, 0], [0, 0]));
                }
                let ticket = parts.len() as u32;
                let before = parts.last_mut().expect("there is one now");
                (before.awaited, before.ticket) = (awaited, ticket);
                parts.push(part([round, round + 1], [phase; 2]));
            } else if phase == 0 {
                parts.push(part([round, round + 1], [0; 2]));
            }
            parts.last_mut().expect("a round's first phase starts one").phases[1] = phase + 1;
        }
    }
    parts.last_mut().expect("every call has a round").ends_call = 1;
    parts
}
