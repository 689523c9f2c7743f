//! Collectives with a count for each rank.

use std::ffi::c_int;

use unisono_runtime::{Buffers, Layout, Queue, Region};
use unisono_types::DataType;

use crate::abi::{self, RawStream};
use crate::collectives::Buffer;
use crate::handle::Handle;
use crate::rank::{Rank, region};
use crate::status::Outcome;
use crate::{export, group};

type List = *const usize;

export! {
    #[twin(false)]
    fn unisonoAllGatherv(
        input: Buffer, output: Buffer, counts: List, offsets: List, data_type: c_int, comm: Handle, stream: RawStream,
    ) {
        let rank = comm.hold()?;
        let call = Shape::new(&rank, data_type, stream)?;
        let (whole, layout, own) = call.whole("recvcounts", output, counts, offsets)?;
        let buffers = Buffers::Two(region(input, own, &call.stream), whole);
        let call = rank.comm.caller().all_gather_v(call.data_type.into(), buffers, layout)?;
        group::submit(rank, call.into())
    }

    #[twin(false)]
    fn unisonoReduceScatterv(
        input: Buffer, counts: List, offsets: List, output: Buffer, data_type: c_int, op: c_int, comm: Handle, stream: RawStream,
    ) {
        let rank = comm.hold()?;
        let call = Shape::new(&rank, data_type, stream)?;
        let (op, scalar_address) = rank.operator(op, call.data_type)?;
        let (whole, layout, own) = call.whole("sendcounts", input, counts, offsets)?;
        let buffers = Buffers::Two(whole, region(output, own, &call.stream));
        let mut call = rank.comm.caller().reduce_scatter_v(call.data_type.into(), buffers, layout, op)?;
        call.scalar_address = scalar_address;
        group::submit(rank, call.into())
    }

    #[twin(false)]
    fn unisonoAlltoAllv(
        input: Buffer, input_counts: List, input_offsets: List, output: Buffer, output_counts: List, output_offsets: List,
        data_type: c_int, comm: Handle, stream: RawStream,
    ) {
        let rank = comm.hold()?;
        let call = Shape::new(&rank, data_type, stream)?;
        let (input, sent, _) = call.whole("sendcounts", input, input_counts, input_offsets)?;
        let (output, received, _) = call.whole("recvcounts", output, output_counts, output_offsets)?;
        let call = rank.comm.caller().all_to_all_v(call.data_type.into(), (input, sent), (output, received))?;
        group::submit(rank, call.into())
    }
}

/// What the buffers of one call have in common.
struct Shape {
    rank: usize,
    ranks: usize,
    data_type: DataType,
    stream: Option<Queue>,
}

impl Shape {
    /// # Safety
    /// As for [`Rank::stream`].
    unsafe fn new(rank: &Rank, data_type: c_int, stream: RawStream) -> Outcome<Self> {
        // SAFETY: the caller's stream is valid.
        let (data_type, stream) = (abi::data_type(data_type)?, unsafe { rank.stream(stream) });
        Ok(Self { rank: rank.comm.rank(), ranks: rank.comm.ranks(), data_type, stream })
    }

    /// A buffer up to the end of its last segment, their layout, and the bytes in this rank's own.
    /// Without `offsets` they lie back to back.
    ///
    /// # Safety
    /// Each list is null, or has an entry for each rank and lasts for `'a`.
    unsafe fn whole<'a>(
        &self,
        name: &str,
        start: Buffer,
        counts: List,
        offsets: List,
    ) -> Outcome<(Region, Layout<'a>, usize)> {
        // SAFETY: the caller's lists have an entry for each rank.
        let (counts, offsets) = unsafe {
            (abi::slice(name, counts, self.ranks)?, abi::slice(name, offsets, self.ranks).ok())
        };
        let (layout, end) = match offsets {
            None => (counts.into(), counts.iter().fold(0, |sum, count| count.saturating_add(sum))),
            Some(offsets) => {
                let ends = counts.iter().zip(offsets).filter(|(count, _)| **count > 0);
                (
                    Layout::with_offsets(counts, offsets),
                    ends.map(|(count, &at)| count.saturating_add(at)).fold(0, usize::max),
                )
            }
        };
        let bytes = |count| abi::bytes(count, 1, self.data_type);
        Ok((region(start, bytes(end)?, &self.stream), layout, bytes(counts[self.rank])?))
    }
}
