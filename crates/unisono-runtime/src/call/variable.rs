//! Checks the calls that have a count for each rank.

use unisono_schedule::Segment;
use unisono_types::{Collective, Counts, Op, Result};

use super::context::Context;
use super::{Buffers, Call, Caller, ItemType, Layout, Region, VariableSegments};

/// A buffer and its segments, in items.
type Side = (Region, Vec<Segment>);

impl Caller {
    /// An all-gather into the segments of `layout`.
    pub fn all_gather_v(self, item: ItemType, buffers: Buffers, layout: Layout) -> Result<Call> {
        let context = self.context("all-gather-v", Collective::AllGather, item);
        let (shard, whole) = match buffers {
            Buffers::Two(shard, whole) => (Some(shard), whole),
            Buffers::InPlace(whole) => (None, whole),
        };
        let (shard, whole, in_place) = context.shard_and_whole(shard, whole, layout)?;
        context.disjoint("layout", &whole.1)?;
        Ok(context.variable_call(shard, whole, in_place))
    }

    /// A reduce-scatter of the segments of `layout`.
    pub fn reduce_scatter_v(
        self,
        item: ItemType,
        buffers: Buffers,
        layout: Layout,
        op: Op,
    ) -> Result<Call> {
        let context = self.context("reduce-scatter-v", Collective::ReduceScatter, item);
        let op = context.operator(op)?;
        let (shard, whole) = match buffers {
            Buffers::Two(whole, shard) => (Some(shard), whole),
            Buffers::InPlace(whole) => (None, whole),
        };
        let (shard, whole, in_place) = context.shard_and_whole(shard, whole, layout)?;
        if in_place {
            context.disjoint("layout", &whole.1)?;
        }
        Ok(Call { op, ..context.variable_call(whole, shard, in_place) })
    }

    /// An all-to-all. It is in place if both buffers have the same address and layout.
    pub fn all_to_all_v(
        self,
        item: ItemType,
        (input, input_layout): (Region, Layout),
        (output, output_layout): (Region, Layout),
    ) -> Result<Call> {
        let context = self.context("all-to-all-v", Collective::AllToAll, item);
        context.same_place(&input, &output)?;
        let sent = context.segments(("input_layout", input_layout), ("input", &input))?;
        let received = context.segments(("output_layout", output_layout), ("output", &output))?;
        context.disjoint("output_layout", &received)?;
        let (to_self, from_self) = (sent[self.rank].len, received[self.rank].len);
        if to_self != from_self {
            return Err(context.invalid(format_args!(
                "`input_layout` sends this rank {to_self} elements of its own, but \
                 `output_layout` expects {from_self}"
            )));
        }
        let aliased = input.address == output.address && sent == received;
        let in_place = context.in_place(&input, &output, aliased)?;
        Ok(context.variable_call((input, sent), (output, received), in_place))
    }

    /// An all-to-all in which each segment of `buffer` is replaced by what its rank sends.
    pub fn all_to_all_v_in_place(
        self,
        item: ItemType,
        buffer: Region,
        layout: Layout,
    ) -> Result<Call> {
        let context = self.context("all-to-all-v", Collective::AllToAll, item);
        let segments = context.segments(("layout", layout), ("buffer", &buffer))?;
        context.disjoint("layout", &segments)?;
        let side = (buffer, segments);
        Ok(context.variable_call(side.clone(), side, true))
    }
}

impl Context {
    /// The two sides, and whether they are in place. Without a `shard`, they are.
    fn shard_and_whole(
        self,
        shard: Option<Region>,
        whole: Region,
        layout: Layout,
    ) -> Result<(Side, Side, bool)> {
        let segments = self.segments(("layout", layout), ("whole", &whole))?;
        let Segment { start, len } = segments[self.rank];
        let own = whole.part(start * self.item.size, len * self.item.size);
        let own_address = own.address;
        let shard = shard.unwrap_or(own);

        let (input, output) =
            if self.names().0 == "shard" { (&shard, &whole) } else { (&whole, &shard) };
        self.same_place(input, output)?;
        let found = self.length("shard", &shard)?;
        if found != len {
            return Err(self.invalid(format_args!(
                "`shard` has {found} elements, but `layout` gives this rank {len}"
            )));
        }
        let in_place = self.in_place(input, output, shard.address == own_address)?;
        Ok(((shard, vec![Segment { start: 0, len }]), (whole, segments), in_place))
    }

    fn variable_call(self, input: Side, output: Side, in_place: bool) -> Call {
        let mut segments = VariableSegments { input: input.1, output: output.1 };
        for segment in segments.input.iter_mut().chain(&mut segments.output) {
            segment.start = self.item.elements(segment.start);
            segment.len = self.item.elements(segment.len);
        }
        Call {
            counts: Counts::Variable,
            segments: Some(Box::new(segments)),
            ..self.call(0, input.0, output.0, in_place)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALLER: Caller = Caller { rank: 1, ranks: 2 };

    #[test]
    fn a_shard_is_in_place_only_at_its_own_segment() {
        let gather = |shard| {
            let buffers = Buffers::Two(Region::host(shard, 12), Region::host(64, 20));
            CALLER.all_gather_v(ItemType::of::<u32>(), buffers, (&[2, 3]).into())
        };
        assert!(gather(72).unwrap().in_place);
        assert!(!gather(84).unwrap().in_place);
        assert!(gather(68).err().unwrap().to_string().contains("overlap"));
    }

    #[test]
    fn an_all_to_all_is_in_place_only_with_one_layout() {
        let exchange = |offsets: &[usize]| {
            let side = |offsets| (Region::host(64, 16), Layout::with_offsets(&[2, 2], offsets));
            CALLER.all_to_all_v(ItemType::of::<u32>(), side(&[0, 2]), side(offsets))
        };
        assert!(exchange(&[0, 2]).unwrap().in_place);
        assert!(exchange(&[2, 0]).err().unwrap().to_string().contains("overlap"));
    }
}
