//! The checks that several kinds of call share, and the words of their errors.

use std::fmt;

use unisono_types::{Collective, Counts, Error, Op, Rank, Result};

use super::{Call, ItemType, Region, Route};
use crate::Treatment;

/// Quotient and remainder. A real division would be a good part of a small call's time.
#[inline(always)]
pub(super) fn divide(number: usize, by: usize) -> (usize, usize) {
    if by.is_power_of_two() {
        (number >> by.trailing_zeros(), number & (by - 1))
    } else {
        (number / by, number % by)
    }
}

/// The call that is being checked.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub(super) name: &'static str,
    pub(super) collective: Collective,
    pub(super) item: ItemType,
    pub(super) rank: Rank,
    pub(super) ranks: usize,
}

impl Context {
    #[cold]
    #[inline(never)]
    pub(super) fn invalid(self, cause: fmt::Arguments<'_>) -> Error {
        Error::invalid_argument(format!("{} on rank {}: {cause}", self.name, self.rank))
    }

    /// What the API calls the input and the output.
    #[inline(always)]
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self.collective {
            Collective::Gather | Collective::AllGather => ("shard", "whole"),
            Collective::Scatter | Collective::ReduceScatter => ("whole", "shard"),
            _ => ("input", "output"),
        }
    }

    #[inline(always)]
    pub(super) fn operator(self, op: Op) -> Result<Op> {
        let (operator, data_type) = (op.operator(), self.item.data_type);
        if !operator.accepts(data_type) {
            return Err(self.invalid(format_args!(
                "`op` is bitwise {operator}, which takes integers, but the elements are {data_type}"
            )));
        }
        match op {
            Op::PreMulSum(scalar) if scalar.data_type() != data_type => {
                let given = scalar.data_type();
                Err(self.invalid(format_args!(
                    "the scalar of `op` is {given}, but the elements are {data_type}"
                )))
            }
            _ => Ok(op),
        }
    }

    /// A call with uniform counts, `length` items a segment, and no operator or root.
    #[inline(always)]
    pub(super) fn call(self, length: usize, input: Region, output: Region, in_place: bool) -> Call {
        Call {
            collective: self.collective,
            route: Route::Collective,
            counts: Counts::Uniform,
            data_type: self.item.data_type,
            op: Op::Sum,
            scalar_address: None,
            root: 0,
            count: self.item.elements(length),
            segments: None,
            input,
            output,
            in_place,
            is_explicit: false,
            is_among_coded_sends: false,
            treatment: Treatment::default(),
        }
    }

    #[inline(always)]
    pub(super) fn member(self, name: &str, rank: Rank) -> Result<Rank> {
        if rank >= self.ranks {
            let last = self.ranks - 1;
            return Err(
                self.invalid(format_args!("`{name}` is {rank}, but the ranks are 0 to {last}"))
            );
        }
        Ok(rank)
    }

    /// The number of items in each of the `segments` equal parts of `region`.
    #[inline(always)]
    fn segment_length(self, name: &str, region: &Region, segments: usize) -> Result<usize> {
        let length = self.length(name, region)?;
        let (each, rest) = divide(length, segments);
        if rest != 0 {
            return Err(self.invalid(format_args!(
                "`{name}` has {length} elements, which cannot be divided among {segments} ranks"
            )));
        }
        Ok(each)
    }

    /// `inputs` and `outputs` are numbers of segments: 0, 1, or one for each rank.
    #[inline(always)]
    pub(super) fn one_buffer(
        self,
        name: &str,
        buffer: Region,
        inputs: usize,
        outputs: usize,
    ) -> Result<Call> {
        let (fewer, more) = (inputs.min(outputs), inputs.max(outputs));
        let length = self.segment_length(name, &buffer, more)?;
        let bytes = length * self.item.size;
        let smaller = match fewer {
            0 => buffer.nothing(),
            _ if fewer == more => buffer.clone(),
            _ => buffer.part(self.rank * bytes, bytes),
        };
        let (input, output) = if inputs > outputs { (buffer, smaller) } else { (smaller, buffer) };
        Ok(self.call(length, input, output, fewer > 0 && length > 0))
    }

    #[inline(always)]
    pub(super) fn two_buffers(
        self,
        input: Region,
        output: Region,
        inputs: usize,
        outputs: usize,
    ) -> Result<Call> {
        self.same_place(&input, &output)?;
        let (input_name, output_name) = self.names();
        let mut sides = [(input_name, &input, inputs), (output_name, &output, outputs)];
        if inputs > outputs {
            sides.swap(0, 1);
        }
        let [(smaller_name, smaller, fewer), (larger_name, larger, more)] = sides;

        let length = self.segment_length(smaller_name, smaller, fewer)?;
        let found = self.length(larger_name, larger)?;
        let needed = length as u128 * more as u128;
        if found as u128 != needed {
            let (given, ranks) = (length * fewer, self.ranks);
            return Err(self.invalid(format_args!(
                "`{larger_name}` has {found} elements but needs {needed}, since `{smaller_name}` \
                 has {given} and the number of ranks is {ranks}"
            )));
        }
        let own_offset = if fewer == more { 0 } else { self.rank * smaller.bytes };
        let aliased = smaller.address == larger.address + own_offset;
        let in_place = self.in_place(&input, &output, aliased)?;
        Ok(self.call(length, input, output, in_place))
    }
}
