//! One thread's buffers, behind an interface that hides their element type and their memory.

use anyhow::{Context, Result, bail};
use bytemuck::bytes_of;
use unisono::{Communicator, DataType, Element, F8E4M3, F8E5M2, Op, bf16, f16};

use super::call::{self, Call};
use super::check::Contents;
use super::flags::{Allocator, Device, Flags};
use super::memory::{HostMemory, Memory};
use super::number::Format;
use super::pattern::{Origin, Pattern};
use super::shape::{Outline, Shape};
use super::team::{Member, Team};

/// How many elements of a buffer `-p 1` shows.
const PREVIEW_LEN: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) enum Side {
    Input,
    Output,
}

pub(super) trait Workload {
    /// Decides what the buffers are to hold, without touching them.
    fn prepare(&mut self, outline: Outline, pattern: &Pattern);
    fn poison_outputs(&mut self) -> unisono::Result<()>;
    fn write_inputs(&mut self) -> unisono::Result<()>;
    fn call(&mut self, times: usize) -> unisono::Result<()>;
    fn count_wrong(&self) -> unisono::Result<usize>;
    /// A line for each rank that shows the start of one of its buffers.
    fn preview(&self, side: Side) -> unisono::Result<Vec<String>>;
}

/// Allocates buffers that are large enough for `largest`, and so for every smaller size.
pub(super) fn allocate<'a>(
    team: &'a Team,
    flags: &Flags,
    data_type: DataType,
    largest: Outline,
) -> Result<Box<dyn Workload + 'a>> {
    let typed = match data_type {
        DataType::I8 => allocate_typed::<i8>,
        DataType::U8 => allocate_typed::<u8>,
        DataType::I32 => allocate_typed::<i32>,
        DataType::U32 => allocate_typed::<u32>,
        DataType::I64 => allocate_typed::<i64>,
        DataType::U64 => allocate_typed::<u64>,
        DataType::F16 => allocate_typed::<f16>,
        DataType::F32 => allocate_typed::<f32>,
        DataType::F64 => allocate_typed::<f64>,
        DataType::Bf16 => allocate_typed::<bf16>,
        DataType::F8E4M3 => allocate_typed::<F8E4M3>,
        DataType::F8E5M2 => allocate_typed::<F8E5M2>,
        _ => bail!("the benchmark has no data of type {data_type}"),
    };
    typed(team, flags, largest)
}

fn allocate_typed<'a, T: Element>(
    team: &'a Team,
    flags: &Flags,
    largest: Outline,
) -> Result<Box<dyn Workload + 'a>> {
    match flags.device {
        Device::Cpu => allocate_with::<T, _>(team, largest, |member, len| match flags.buffers {
            Allocator::Heap => HostMemory::heap(len),
            Allocator::Shared => HostMemory::shared(&member.communicator, len),
        }),
        Device::Gpu => allocate_with::<T, _>(team, largest, |member, len| {
            Ok(member.stream.as_ref().context("a rank has no GPU")?.zeros::<T>(len)?)
        }),
    }
}

fn allocate_with<'a, T: Element, M: Memory<T> + 'a>(
    team: &'a Team,
    largest: Outline,
    allocate: impl Fn(&Member, usize) -> Result<M>,
) -> Result<Box<dyn Workload + 'a>> {
    let ranks = team.members().iter().map(|member| {
        let shape = largest.shape(member.communicator.rank());
        Ok(Rank {
            communicator: &member.communicator,
            input: allocate(member, shape.separate_input().end)?,
            output: allocate(member, shape.output_len)?,
            shape,
            op: Op::Sum,
            contribution: None,
            expected: Vec::new(),
        })
    });
    Ok(Box::new(ranks.collect::<Result<Vec<Rank<T, M>>>>()?))
}

struct Rank<'a, T, M> {
    communicator: &'a Communicator,
    input: M,
    output: M,
    shape: Shape,
    op: Op,
    contribution: Option<Contents<T>>,
    expected: Vec<Contents<T>>,
}

impl<T: Element, M: Memory<T>> Rank<'_, T, M> {
    fn call(&mut self) -> Call<'_, M::Part<'_>, M::PartMut<'_>> {
        Call {
            communicator: self.communicator,
            shape: &self.shape,
            op: self.op,
            input: self.input.part(self.shape.separate_input()),
            output: self.output.part_mut(0..self.shape.output_len),
        }
    }

    fn preview(&self, side: Side) -> unisono::Result<String> {
        let (memory, place) = match side {
            Side::Input if self.shape.in_place => (&self.output, self.shape.input.clone()),
            Side::Input => (&self.input, self.shape.input.clone()),
            Side::Output => (&self.output, self.shape.result()),
        };
        let shown = memory.read(place.start..place.end.min(place.start + PREVIEW_LEN))?;
        let mut values: Vec<_> = shown
            .iter()
            .map(|element| Format::of(T::DATA_TYPE).display(bytes_of(element)))
            .collect();
        values.extend((place.len() > PREVIEW_LEN).then(|| "...".into()));
        let (rank, side) = (self.communicator.rank(), format!("{side:?}").to_lowercase());
        Ok(format!("# rank {rank} {side}: [{}]", values.join(", ")))
    }
}

impl<T: Element, M: Memory<T>> Workload for Vec<Rank<'_, T, M>> {
    fn prepare(&mut self, outline: Outline, pattern: &Pattern) {
        let contents = |origin, start, place| Contents::new::<M>(pattern, origin, start, place);
        for rank in self {
            let number = rank.communicator.rank();
            rank.shape = outline.shape(number);
            rank.op = pattern.op::<T>(number);
            rank.contribution = Some(contents(Origin::Rank(number), 0, rank.shape.input.clone()));
            let spans = rank.shape.expected.iter();
            rank.expected =
                spans.map(|span| contents(span.origin, span.start, span.place.clone())).collect();
        }
    }

    fn poison_outputs(&mut self) -> unisono::Result<()> {
        self.iter_mut().try_for_each(|Rank { expected, output, .. }| {
            expected.iter().try_for_each(|contents| contents.poison().write(output))
        })
    }

    fn write_inputs(&mut self) -> unisono::Result<()> {
        self.iter_mut().try_for_each(|Rank { contribution, input, output, shape, .. }| {
            let memory = if shape.in_place { output } else { input };
            contribution.iter().try_for_each(|contents| contents.write(memory))
        })
    }

    fn call(&mut self, times: usize) -> unisono::Result<()> {
        if let [only] = self.as_mut_slice() {
            return call::repeat(only.call(), times);
        }
        let mut calls: Vec<_> = self.iter_mut().map(Rank::call).collect();
        call::repeat_together(&mut calls, times)
    }

    fn count_wrong(&self) -> unisono::Result<usize> {
        self.iter()
            .flat_map(|rank| {
                rank.expected.iter().map(|contents| contents.count_wrong(&rank.output))
            })
            .sum()
    }

    fn preview(&self, side: Side) -> unisono::Result<Vec<String>> {
        self.iter().map(|rank| rank.preview(side)).collect()
    }
}
