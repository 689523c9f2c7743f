//! Runs a schedule on numbers, with its lanes interleaved at random. It shares no code with the
//! verifier, so each is a check on the other.

use std::collections::HashMap;

use fastrand::Rng;
use unisono_schedule::{Buffer, Chunk, Form, Operand, Outline, Schedule, Step};
use unisono_types::Collective::*;
use unisono_types::{Rank, bf16};

/// An integer shows what was summed, and a float shows how it was grouped and rounded.
type Element = (u64, f32);

/// Stands in for an average's division: doing it early, twice or never changes the result.
const COMPLETION: u64 = 0x9e37_79b9_7f4a_7c15;

/// How the schedule is called, and the fold whose bits its result is held to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) in_place: bool,
    pub(crate) variable_counts: bool,
    pub(crate) fold: Option<Fold>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fold {
    /// In rank order.
    Ordered,
    /// Each host in rank order, and then those sums in host order.
    ByHost { rounded: bool },
}

/// The sender, the receiver, and how many messages between them are listed earlier.
type MessageKey = (Rank, Rank, usize);

struct World<'a> {
    schedule: &'a Schedule,
    call: Call,
    chunks: HashMap<(Rank, Chunk), Vec<Element>>,
    scratch: HashMap<(Rank, usize), (Form, Vec<Element>)>,
    mail: HashMap<MessageKey, (Form, Vec<Element>)>,
}

/// Says what went wrong, if anything did.
pub(crate) fn interpret(schedule: &Schedule, call: Call, rng: &mut Rng) -> Result<(), String> {
    let (chunks, scratch, mail) = Default::default();
    let mut world = World { schedule, call, chunks, scratch, mail };
    let mut inputs = HashMap::new();
    for (rank, chunk) in chunks_of(&schedule.outline, Buffer::Input) {
        let element = |_| (rng.u64(..), round((rng.f32() - 0.5) * 2_f32.powi(rng.i32(-12..12))));
        let data: Vec<_> = (0..world.len(rank, chunk)).map(element).collect();
        world.chunks.insert(world.address(rank, chunk), data.clone());
        inputs.insert((rank, chunk.index), data);
    }
    let shares = schedule.shares.iter().enumerate();
    let mut pending: Vec<_> =
        shares.flat_map(|(rank, share)| (0..share.steps.len()).map(move |i| (rank, i))).collect();
    while !pending.is_empty() {
        rng.shuffle(&mut pending);
        let ready = pending.iter().position(|&(rank, i)| world.is_ready(rank, i, &pending));
        let (rank, index) = pending.swap_remove(ready.ok_or("deadlock")?);
        world.perform(rank, index).map_err(|why| format!("rank {rank}, step {index}: {why}"))?;
    }
    require(world.mail.is_empty(), "a message is left over")?;
    world.check_outputs(&inputs)
}

fn require(condition: bool, otherwise: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}

fn round(value: f32) -> f32 {
    bf16::from_f32(value).to_f32()
}

fn add(sum: Vec<Element>, data: Vec<Element>) -> Vec<Element> {
    sum.iter().zip(data).map(|(a, b)| (a.0.wrapping_add(b.0), a.1 + b.1)).collect()
}

fn chunks_of(outline: &Outline, buffer: Buffer) -> impl Iterator<Item = (Rank, Chunk)> {
    (0..outline.ranks).flat_map(move |rank| {
        let chunks = outline.segments(rank, buffer) * outline.pieces;
        (0..chunks).map(move |index| (rank, Chunk { buffer, index }))
    })
}

impl World<'_> {
    fn len(&self, rank: Rank, chunk: Chunk) -> usize {
        let outline = &self.schedule.outline;
        let (segment, piece) = (chunk.index / outline.pieces, chunk.index % outline.pieces);
        let is_segmented = outline.segments(rank, chunk.buffer) > 1;
        let extra = match (outline.collective, chunk.buffer) {
            _ if !self.call.variable_counts => 0,
            (AllToAll, Buffer::Input) => rank * outline.ranks + segment,
            (AllToAll, Buffer::Output) => segment * outline.ranks + rank,
            (Gather | AllGather | Scatter | ReduceScatter, _) if is_segmented => segment,
            (Gather | AllGather | Scatter | ReduceScatter, _) => rank,
            _ => 0,
        };
        4 + piece + extra
    }

    fn address(&self, rank: Rank, chunk: Chunk) -> (Rank, Chunk) {
        let in_place = self.schedule.outline.in_place_name(rank, chunk);
        (rank, if self.call.in_place { in_place } else { chunk })
    }

    /// For each source or target of a step, how often its peer is named on that side before it.
    fn numbered(&self, rank: Rank, index: usize, side: fn(&Step) -> &[Operand]) -> Vec<usize> {
        let steps = &self.schedule.shares[rank].steps;
        let all: Vec<_> = steps[..=index].iter().flat_map(side).map(Operand::peer).collect();
        let own = all.len() - side(&steps[index]).len()..all.len();
        own.map(|at| all[..at].iter().filter(|&&peer| peer == all[at]).count()).collect()
    }

    fn is_ready(&self, rank: Rank, index: usize, pending: &[(Rank, usize)]) -> bool {
        let steps = &self.schedule.shares[rank].steps;
        let step = &steps[index];
        let blocks =
            |i: usize| step.after.contains(&i) || (i < index && steps[i].lane == step.lane);
        let has_come = |(source, number): (&Operand, usize)| {
            source.peer().is_none_or(|peer| self.mail.contains_key(&(peer, rank, number)))
        };
        !pending.iter().any(|&(owner, other)| owner == rank && blocks(other))
            && step.sources.iter().zip(self.numbered(rank, index, |s| &s.sources)).all(has_come)
    }

    fn perform(&mut self, rank: Rank, index: usize) -> Result<(), String> {
        let step = &self.schedule.shares[rank].steps[index];
        let len = self.len(rank, step.extent);
        let mut sources = Vec::new();
        for (&source, number) in step.sources.iter().zip(self.numbered(rank, index, |s| &s.sources))
        {
            let data = match source {
                Operand::Chunk(chunk) => self.chunks.get(&self.address(rank, chunk)).cloned(),
                Operand::Scratch(slot, form) => {
                    self.scratch.get(&(rank, slot)).filter(|s| s.0 == form).map(|s| s.1.clone())
                }
                Operand::Peer(peer, form) => {
                    self.mail.remove(&(peer, rank, number)).filter(|m| m.0 == form).map(|m| m.1)
                }
            };
            sources.push(data.filter(|data| data.len() == len).ok_or("bad source")?);
        }
        let mut result = sources.into_iter().reduce(add).ok_or("no source")?;
        if step.completes {
            result.iter_mut().for_each(|element| element.0 = element.0.wrapping_mul(COMPLETION));
        }
        let narrow: Vec<_> = result.iter().map(|&(exact, float)| (exact, round(float))).collect();
        let in_form = |form| (form, if form == Form::Wide { &result } else { &narrow }.clone());
        for (&target, number) in step.targets.iter().zip(self.numbered(rank, index, |s| &s.targets))
        {
            match target {
                Operand::Chunk(chunk) => {
                    let chunks = chunks_of(&self.schedule.outline, Buffer::Output);
                    require({ chunks }.any(|known| known == (rank, chunk)), "bad target")?;
                    require(self.len(rank, chunk) == len, "bad length")?;
                    self.chunks.insert(self.address(rank, chunk), narrow.clone());
                }
                Operand::Scratch(slot, form) => {
                    _ = self.scratch.insert((rank, slot), in_form(form))
                }
                Operand::Peer(to, form) => _ = self.mail.insert((rank, to, number), in_form(form)),
            }
        }
        Ok(())
    }

    fn sum(&self, input: impl Fn(Rank) -> Vec<Element>) -> Vec<Element> {
        let hosts = &self.schedule.hosts;
        let Some(Fold::ByHost { rounded }) = self.call.fold else {
            return (0..hosts.ranks()).map(input).reduce(add).unwrap();
        };
        let partial = |host| {
            let sum = hosts.members(host).iter().map(|&rank| input(rank)).reduce(add).unwrap();
            sum.iter().map(|sum| (sum.0, if rounded { round(sum.1) } else { sum.1 })).collect()
        };
        (0..hosts.count()).map(partial).reduce(add).unwrap()
    }

    fn check_outputs(&self, inputs: &HashMap<(Rank, usize), Vec<Element>>) -> Result<(), String> {
        let outline = &self.schedule.outline;
        let &Outline { collective, root, pieces, .. } = outline;
        for (rank, chunk) in chunks_of(outline, Buffer::Output) {
            let (segment, piece) = (chunk.index / pieces, chunk.index % pieces);
            let input = |rank, segment| inputs[&(rank, segment * pieces + piece)].clone();
            let total = |segment| {
                let sum = self.sum(|rank| input(rank, segment));
                sum.iter().map(|sum| (sum.0.wrapping_mul(COMPLETION), round(sum.1))).collect()
            };
            let wanted = match collective {
                SendRecv | Broadcast => input(root, 0),
                Gather | AllGather => input(segment, 0),
                Scatter => input(root, rank),
                AllToAll => input(segment, rank),
                ReduceScatter => total(rank),
                _ => total(0),
            };
            let output = |rank| self.chunks.get(&self.address(rank, chunk));
            let got = output(rank).ok_or("an output is not written")?;
            require(got.iter().map(|e| e.0).eq(wanted.iter().map(|e| e.0)), "wrong result")?;
            require(self.call.fold.is_none() || *got == wanted, "not the promised fold")?;
            require(collective != AllReduce || Some(got) == output(0), "ranks' bits differ")?;
        }
        Ok(())
    }
}
