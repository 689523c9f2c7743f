//! Writes the source of a kernel that runs one table, with everything but counts and pointers
//! compiled in. It spares a small call the interpreter's microseconds, and gives the same bits.

use std::collections::HashMap;

use unisono_types::{DataType, Operator};

use super::Table;
use super::abi::*;

const WARPS: usize = THREADS / 32;

/// What a specialised kernel is made for, besides its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Specialty {
    /// The kernel's element type.
    pub element: DataType,
    /// The operator.
    pub operator: Operator,
    /// The size of the communicator.
    pub ranks: usize,
    /// A bit for each peer in the Program's `flush`.
    pub flush: u32,
    /// It is launched only with a block for every tile.
    pub is_one_round: bool,
}

/// Messages of one phase and kind with different peers: the numbers of their entries.
struct Wave(Vec<usize>);

struct Generator<'a> {
    entries: &'a [Entry],
    waves: Vec<Wave>,
    /// The wave of each message, by its first earlier message and their number.
    wave_of: HashMap<(u16, u16), usize>,
    is_one_round: bool,
    /// How many handle waves, which they take in turn.
    warps: usize,
    /// The turn after the last wave that was sent.
    next_turn: usize,
    /// Until a wave has come from all of them.
    unheard_peers: Option<usize>,
    body: String,
}

macro_rules! emit {
    ($generator:expr, $($format:tt)+) => {{
        let line = format!($($format)+);
        $generator.body.push_str(&format!("    {line}\n"));
    }};
}

pub(super) fn source(table: &Table, specialty: Specialty) -> String {
    let Specialty { element, operator, ranks, flush, is_one_round } = specialty;
    let entries = &table.entries[..];
    // Warps that move staged data or packets need the links.
    let is_one_round =
        is_one_round && entries.iter().all(|it| !matches!(it.site, SITE_SLOT | SITE_PACKETS));
    let (waves, wave_of, body) = Default::default();
    let (warps, next_turn, unheard_peers) = (WARPS, 0, Some(ranks - 1));
    let mut generator =
        Generator { entries, waves, wave_of, is_one_round, warps, next_turn, unheard_peers, body };
    let phases = &entries[..table.waits.len()];
    generator.form_waves();
    let opening = if is_one_round {
        generator.open_by_few_warps(phases.len());
        String::new()
    } else {
        generator.place_waves("const Wave ");
        emit!(generator, "block.reserve({});", entries.iter().any(|it| it.site == SITE_SLOT));
        format!("  block.look_up();\n{}  block.begin_call();\n", generator.warming(&phases[0]))
    };
    for (number, phase) in phases.iter().enumerate() {
        generator.phase(number, phase, number + 1 == phases.len());
    }
    let moves = entries.iter().filter(|entry| entry.role == ROLE_MOVE);
    let batch = moves.map(|entry| entry.count).max().unwrap_or(1).next_power_of_two().min(8);
    let (body, operator) = (generator.body, operator as u32);
    format!(
        r#"constexpr bool SPECIALISED = true, IS_ONE_ROUND = {is_one_round};
constexpr unsigned FOLD_BATCH = {batch}, RANKS = {ranks};
#include "prelude.cuh"
#include "waves.cuh"
using namespace unisono;

KERNEL(Invocation) {{
  const Invocation& invocation = ARGUMENT;
  Call call = invocation.call;
  call.op = {operator};
  call.variable = 0;
  Block<{element:?}> block(invocation, call);
{opening}  do {{
{body}  }} while (block.next_round());
  block.end_call({flush}u);
}}
"#
    )
}

impl<'a> Generator<'a> {
    fn moves(&self, phase: &Entry) -> &'a [Entry] {
        &self.entries[phase.first.into()..][..phase.count.into()]
    }

    /// Prefetches for the first phase's sends of packets.
    fn warming(&self, phase: &Entry) -> String {
        let threads = 1 << phase.more;
        let warm = |(number, movement): (usize, &Entry)| {
            let Entry { site, extent, .. } = self.entries[usize::from(movement.first)];
            (movement.flags & HAS_PACKETS != 0 && site == SITE_CHUNK).then(|| {
                format!(
                    "  if (block.has_move({number}, {threads})) block.warm({extent}, {threads});\n"
                )
            })
        };
        self.moves(phase).iter().enumerate().filter_map(warm).collect()
    }

    /// Taking messages by their place in their pair's order keeps that order for every lane.
    fn form_waves(&mut self) {
        let entries = self.entries;
        let is_message =
            |&index: &usize| matches!(entries[index].role, ROLE_INBOUND | ROLE_OUTBOUND);
        let kind = |&index: &usize| {
            let Entry { count, role, phase, site, flags, .. } = entries[index];
            (count, role, phase, site, flags & !LAST_OF_PAIR)
        };
        let mut messages: Vec<usize> = (0..entries.len()).filter(is_message).collect();
        messages.sort_by_key(kind);
        for members in messages.chunk_by(|first, second| kind(first) == kind(second)) {
            let number = self.waves.len();
            let key = |&index: &usize| ((entries[index].first, entries[index].count), number);
            self.wave_of.extend(members.iter().map(key));
            self.waves.push(Wave(members.to_vec()));
        }
    }

    /// An expression that gives each lane a field of its own message.
    fn by_lane(&self, Wave(members): &Wave, field: fn(&Entry) -> u16) -> String {
        let usual = field(&self.entries[members[0]]);
        let lead = |&index: &usize| {
            u32::from(field(&self.entries[index])).wrapping_sub(self.entries[index].peer.into())
        };
        let follows_peer =
            members.len() > 1 && members.iter().all(|it| lead(it) == lead(&members[0]));
        if self.is_one_round && follows_peer {
            return format!("block.lane + {}u", lead(&members[0]));
        }
        let others =
            members.iter().map(|&index| &self.entries[index]).filter(|entry| field(entry) != usual);
        let choices: String = others
            .map(|entry| format!("block.lane == {} ? {} : ", entry.peer, field(entry)))
            .collect();
        format!("{choices}{usual}")
    }

    /// The other warps would only repeat this work, and compete for the same words.
    fn open_by_few_warps(&mut self, phases: usize) {
        let turns = (0..phases).flat_map(|phase| {
            [ROLE_INBOUND, ROLE_OUTBOUND].map(|role| self.waves_in(phase, role).len())
        });
        self.warps = turns.fold(2, usize::max).min(WARPS);
        for number in 0..self.waves.len() {
            emit!(self, "Wave wave{number} = {{}};");
        }
        emit!(self, "if (block.warp < {}) {{", self.warps);
        emit!(self, "  block.look_up();");
        self.place_waves("  ");
        emit!(self, "  block.begin_call();");
        emit!(self, "  block.reserve(false);");
        emit!(self, "}} else await_previous_kernel();");
    }

    fn place_waves(&mut self, prefix: &str) {
        for (number, wave) in self.waves.iter().enumerate() {
            let Entry { site, flags, .. } = self.entries[wave.0[0]];
            let peers: u32 = wave.0.iter().map(|&index| 1 << self.entries[index].peer).sum();
            let (chunk, slot) =
                (self.by_lane(wave, |it| it.extent), self.by_lane(wave, |it| it.at));
            emit!(
                self,
                "{prefix}wave{number} = block.wave({peers}u, {site}, {flags}, {chunk}, {slot});"
            );
        }
    }

    fn waves_in(&self, phase: usize, role: u8) -> Vec<(usize, Entry)> {
        let firsts = self.waves.iter().map(|wave| self.entries[wave.0[0]]).enumerate();
        firsts
            .filter(|(_, entry)| entry.role == role && usize::from(entry.phase) == phase)
            .collect()
    }

    fn phase(&mut self, number: usize, phase: &Entry, is_last: bool) {
        let (waits, signals) =
            (self.waves_in(number, ROLE_INBOUND), self.waves_in(number, ROLE_OUTBOUND));
        // Where it can, a warp polls while another is still sending.
        for (turn, &(wave, Entry { site, .. })) in (self.next_turn..).zip(&waits) {
            let (warp, operand) =
                (turn % self.warps, self.by_lane(&self.waves[wave], |it| it.more));
            emit!(self, "block.receive({warp}, wave{wave}, {site}, {operand});");
            if self.unheard_peers.take_if(|peers| *peers == self.waves[wave].0.len()).is_some() {
                emit!(self, "block.admit({warp}, wave{wave});");
            }
        }
        if phase.flags & FENCED != 0 {
            emit!(self, "if (!block.agree()) break;");
        }
        // Opening headers of packets vouch for nothing that came in, so they need not wait.
        let opens = number == 0
            && waits.is_empty()
            && signals.iter().all(|(_, entry)| entry.site == SITE_PACKETS);
        if opens {
            self.send(&signals);
        }
        for (index, movement) in self.moves(phase).iter().enumerate() {
            self.movement(index, movement, 1 << phase.more);
        }
        // The round's end needs a barrier, so that every warp has read the links that it saves.
        if phase.count > 0 || (is_last && phase.flags & FENCED == 0) {
            emit!(self, "if (!block.agree()) break;");
        }
        if !opens {
            self.send(&signals);
        }
    }

    fn send(&mut self, signals: &[(usize, Entry)]) {
        for (turn, &(wave, Entry { flags, .. })) in signals.iter().enumerate() {
            emit!(self, "block.send({}, wave{wave}, {flags});", turn % self.warps);
        }
        self.next_turn = signals.len();
    }

    fn movement(&mut self, number: usize, movement: &Entry, threads: usize) {
        let Entry { first, count: sources, more: targets, flags, extent, .. } = *movement;
        let operand = |index: u16| {
            let Entry { site, flags, peer, extent, at, first, count, .. } =
                self.entries[usize::from(index)];
            let traits = u32::from(flags) | u32::from(site) << 8 | u32::from(peer) << 11;
            match site {
                SITE_CHUNK => format!("block.chunk({traits}, {extent})"),
                SITE_SLOT => format!("block.slot({traits}, {at})"),
                SITE_PACKETS => format!(
                    "block.packets({traits}, wave{}, {peer})",
                    self.wave_of[&(first, count)]
                ),
                _ => format!("block.borrowed({traits}, {index})"),
            }
        };
        let operands =
            (first..first + sources + targets).map(operand).collect::<Vec<_>>().join(", ");
        emit!(
            self,
            "if (block.has_move({number}, {threads})) block.move({{{operands}}}, {sources}, {flags}, {extent}, {threads});"
        );
    }
}
