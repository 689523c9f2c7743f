//! One thread's buffers, behind an interface that hides their element type and their memory.

use std::marker::PhantomData;

use anyhow::{Context, Result, bail};
use bytemuck::bytes_of;
use unisono::{Communicator, DataType, Element, F8E4M3, F8E5M2, Op, bf16, f16};

use super::call::{Arguments, Moving, Reducing, Repeat};
use super::check::{Contents, Deviation};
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
    /// Takes note of how the latest call was compressed, and returns the first rank's ratio.
    fn note_compression(&mut self) -> unisono::Result<Option<f64>>;
    fn deviation(&self) -> unisono::Result<Deviation>;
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
    let request = Request { team, flags, format: Format::of(data_type), largest };
    if !flags.collective.reduces() {
        // Codecs tell floats apart, and all else is just bytes.
        return match (data_type, data_type.size()) {
            (DataType::F16, _) => request.typed::<f16, Moving>(),
            (DataType::Bf16, _) => request.typed::<bf16, Moving>(),
            (DataType::F32, _) => request.typed::<f32, Moving>(),
            (_, 1) => request.typed::<u8, Moving>(),
            (_, 4) => request.typed::<u32, Moving>(),
            _ => request.typed::<f64, Moving>(),
        };
    }
    match data_type {
        DataType::I8 => request.typed::<i8, Reducing>(),
        DataType::U8 => request.typed::<u8, Reducing>(),
        DataType::I32 => request.typed::<i32, Reducing>(),
        DataType::U32 => request.typed::<u32, Reducing>(),
        DataType::I64 => request.typed::<i64, Reducing>(),
        DataType::U64 => request.typed::<u64, Reducing>(),
        DataType::F16 => request.typed::<f16, Reducing>(),
        DataType::F32 => request.typed::<f32, Reducing>(),
        DataType::F64 => request.typed::<f64, Reducing>(),
        DataType::Bf16 => request.typed::<bf16, Reducing>(),
        DataType::F8E4M3 => request.typed::<F8E4M3, Reducing>(),
        DataType::F8E5M2 => request.typed::<F8E5M2, Reducing>(),
        _ => bail!("the benchmark has no data of type {data_type}"),
    }
}

struct Request<'a, 'flags> {
    team: &'a Team,
    flags: &'flags Flags,
    format: Format,
    largest: Outline,
}

impl<'a> Request<'a, '_> {
    fn typed<T: Element, R: Repeat + 'a>(&self) -> Result<Box<dyn Workload + 'a>> {
        match self.flags.device {
            Device::Cpu => self.with_memory::<T, _, R>(|member, len| match self.flags.buffers {
                Allocator::Heap => HostMemory::heap(len),
                Allocator::Shared => HostMemory::shared(&member.communicator, len),
            }),
            Device::Gpu => self.with_memory::<T, _, R>(|member, len| {
                Ok(member.stream.as_ref().context("a rank has no GPU")?.zeros::<T>(len)?)
            }),
        }
    }

    fn with_memory<T: Element, M: Memory<T> + 'a, R: Repeat + 'a>(
        &self,
        allocate: impl Fn(&Member, usize) -> Result<M>,
    ) -> Result<Box<dyn Workload + 'a>> {
        let mut ranks = Vec::new();
        for member in self.team.members() {
            let shape = self.largest.shape(member.communicator.rank());
            ranks.push(Rank {
                communicator: &member.communicator,
                input: allocate(member, shape.separate_input().end)?,
                output: allocate(member, shape.output_len)?,
                shape,
                op: Op::Sum,
                contribution: None,
                expected: Vec::new(),
                error_bound: 0.0,
            });
        }
        Ok(Box::new(Typed {
            ranks,
            repeat: PhantomData::<R>,
            format: self.format,
            is_normal: false,
        }))
    }
}

struct Typed<'a, T: Element, M, R> {
    ranks: Vec<Rank<'a, T, M>>,
    repeat: PhantomData<R>,
    format: Format,
    is_normal: bool,
}

struct Rank<'a, T, M> {
    communicator: &'a Communicator,
    input: M,
    output: M,
    shape: Shape,
    op: Op,
    contribution: Option<Contents<T>>,
    expected: Vec<Contents<T>>,
    /// That of the latest call's codecs, relative to the result.
    error_bound: f64,
}

impl<T: Element, M: Memory<T>> Rank<'_, T, M> {
    fn arguments(&mut self) -> Arguments<'_, M::Part<'_>, M::PartMut<'_>> {
        Arguments {
            communicator: self.communicator,
            shape: &self.shape,
            op: self.op,
            input: self.input.part(self.shape.separate_input()),
            output: self.output.part_mut(0..self.shape.output_len),
        }
    }

    fn preview(&self, side: Side, format: Format) -> unisono::Result<String> {
        let (memory, place) = match side {
            Side::Input if self.shape.in_place => (&self.output, self.shape.input.clone()),
            Side::Input => (&self.input, self.shape.input.clone()),
            Side::Output => (&self.output, self.shape.result()),
        };
        let shown = memory.read(place.start..place.end.min(place.start + PREVIEW_LEN))?;
        let mut values: Vec<_> =
            shown.iter().map(|element| format.display(bytes_of(element))).collect();
        values.extend((place.len() > PREVIEW_LEN).then(|| "...".into()));
        let (rank, side) = (self.communicator.rank(), format!("{side:?}").to_lowercase());
        Ok(format!("# rank {rank} {side}: [{}]", values.join(", ")))
    }
}

impl<T: Element, M: Memory<T>, R: Repeat> Workload for Typed<'_, T, M, R> {
    fn prepare(&mut self, outline: Outline, pattern: &Pattern) {
        self.is_normal = pattern.is_normal;
        let contents = |origin, start, place| Contents::new::<M>(pattern, origin, start, place);
        for rank in &mut self.ranks {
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
        self.ranks.iter_mut().try_for_each(|Rank { expected, output, .. }| {
            expected.iter().try_for_each(|contents| contents.poison().write(output))
        })
    }

    fn write_inputs(&mut self) -> unisono::Result<()> {
        self.ranks.iter_mut().try_for_each(|Rank { contribution, input, output, shape, .. }| {
            let memory = if shape.in_place { output } else { input };
            contribution.iter().try_for_each(|contents| contents.write(memory))
        })
    }

    fn call(&mut self, times: usize) -> unisono::Result<()> {
        if let [only] = self.ranks.as_mut_slice() {
            return R::repeat(&mut [only.arguments()], times);
        }
        let mut arguments: Vec<_> = self.ranks.iter_mut().map(Rank::arguments).collect();
        R::repeat(&mut arguments, times)
    }

    fn note_compression(&mut self) -> unisono::Result<Option<f64>> {
        let mut ratio = None;
        for rank in self.ranks.iter_mut().rev() {
            let fidelity = rank.communicator.last_fidelity(T::DATA_TYPE)?;
            (rank.error_bound, ratio) =
                (fidelity.map_or(0.0, |it| it.error_bound), fidelity.map(|it| it.ratio));
        }
        Ok(ratio)
    }

    fn deviation(&self) -> unisono::Result<Deviation> {
        let mut total = Deviation::default();
        for Rank { expected, output, error_bound, shape, .. } in &self.ranks {
            let is_inexact = *error_bound > 0.0 || (self.is_normal && shape.operation.reduces());
            for contents in expected {
                total += match self.format {
                    Format::Float(float) if is_inexact => {
                        let roundings = 4.0 / float.exact_limit() as f64;
                        contents.deviation(output, float, error_bound + roundings)?
                    }
                    _ => Deviation::of_exact(contents.count_wrong(output)?),
                };
            }
        }
        Ok(total)
    }

    fn preview(&self, side: Side) -> unisono::Result<Vec<String>> {
        self.ranks.iter().map(|rank| rank.preview(side, self.format)).collect()
    }
}
