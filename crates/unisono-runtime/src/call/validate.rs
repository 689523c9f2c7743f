//! Turns a caller's arguments into a [`Call`], or into an error that names the wrong one.

use unisono_types::{Collective, Counts, DataType, Op, Rank, Result};

use super::context::{Context, divide};
use super::{Call, DeviceRegion, Queue, Region, Route};

/// What a caller's buffers hold. Lengths, layouts and messages count in these.
#[derive(Clone, Copy, Debug)]
pub struct ItemType {
    pub(crate) data_type: DataType,
    pub(crate) size: usize,
}

impl ItemType {
    /// `T` as the element type that it is, or else as its bytes.
    #[inline]
    pub fn of<T: 'static>() -> Self {
        const { assert!(size_of::<T>() > 0, "a type without bytes cannot be sent") };
        Self { data_type: DataType::of::<T>().unwrap_or(DataType::U8), size: size_of::<T>() }
    }

    /// How many elements of the call's `data_type` make `items` of these.
    #[inline]
    pub(super) fn elements(self, items: usize) -> usize {
        items * divide(self.size, self.data_type.size()).0
    }
}

impl From<DataType> for ItemType {
    #[inline]
    fn from(data_type: DataType) -> Self {
        Self { data_type, size: data_type.size() }
    }
}

/// The memory that a collective is given.
pub enum Buffers {
    /// The input and the output. One that this rank does not use is ignored. They may lie as in
    /// a call in place, which is then recognised.
    Two(Region, Region),
    /// The larger of the input and the output, which contains the other.
    InPlace(Region),
}

/// The unchecked arguments of a collective with uniform counts.
pub struct Request {
    /// The pattern.
    pub collective: Collective,
    /// What the buffers hold.
    pub item: ItemType,
    /// The memory.
    pub buffers: Buffers,
    /// Ignored where nothing is reduced.
    pub op: Op,
    /// Ignored where there is no root.
    pub root: Rank,
}

/// The rank that makes a call. Its methods check arguments.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    /// Its number, which is below `ranks`.
    pub rank: Rank,
    /// The size of its communicator.
    pub ranks: usize,
}

impl Caller {
    /// Sends `input` to rank `to`.
    #[inline]
    pub fn send(self, item: ItemType, input: Region, to: Rank) -> Result<Call> {
        let context = self.context("send", Collective::SendRecv, item);
        context.member("to", to)?;
        let (length, output) = (context.length("input", &input)?, input.nothing());
        Ok(Call { route: Route::SendTo(to), ..context.call(length, input, output, false) })
    }

    /// Receives `output` from rank `from`.
    #[inline]
    pub fn recv(self, item: ItemType, output: Region, from: Rank) -> Result<Call> {
        let context = self.context("recv", Collective::SendRecv, item);
        context.member("from", from)?;
        let (length, input) = (context.length("output", &output)?, output.nothing());
        Ok(Call { route: Route::RecvFrom(from), ..context.call(length, input, output, false) })
    }

    /// Checks the peer and the source of a put, a signal or a wait.
    pub(crate) fn one_sided(self, name: &'static str, peer: Rank, input: &Region) -> Result<()> {
        let context = self.context(name, Collective::SendRecv, DataType::U8.into());
        context.member("peer", peer).and_then(|_| context.length("input", input)).map(drop)
    }

    /// A barrier, on the host or ordered on `stream`.
    #[inline]
    pub fn barrier(self, stream: Option<Queue>) -> Call {
        let device = stream.map(|stream| DeviceRegion { stream, owner: None });
        let nothing = Region { device, ..Region::default() };
        let context = self.context("barrier", Collective::AllReduce, DataType::U8.into());
        Call { counts: Counts::Barrier, ..context.call(0, nothing.clone(), nothing, false) }
    }

    /// A collective with uniform counts.
    pub fn collective(self, request: Request) -> Result<Call> {
        let Request { collective, item, buffers, op, root } = request;
        let context = self.context(collective.name(), collective, item);
        let op = if collective.reduces() { context.operator(op)? } else { Op::Sum };
        let root = if collective.has_root() { context.member("root", root)? } else { 0 };
        let (on_root, ranks) = (usize::from(self.rank == root), self.ranks);
        let (inputs, outputs) = match collective {
            Collective::Broadcast => (on_root, 1),
            Collective::Gather => (1, on_root * ranks),
            Collective::Scatter => (on_root * ranks, 1),
            Collective::Reduce => (1, on_root),
            Collective::AllReduce => (1, 1),
            Collective::AllGather => (1, ranks),
            Collective::ReduceScatter => (ranks, 1),
            Collective::AllToAll => (ranks, ranks),
            _ => return Err(context.invalid(format_args!("it is not a call of all ranks"))),
        };
        let (input_name, output_name) = context.names();
        let call = match buffers {
            Buffers::InPlace(buffer) => context.one_buffer("buffer", buffer, inputs, outputs),
            Buffers::Two(_, output) if inputs == 0 => context.one_buffer(output_name, output, 0, 1),
            Buffers::Two(input, _) if outputs == 0 => context.one_buffer(input_name, input, 1, 0),
            Buffers::Two(input, output) => context.two_buffers(input, output, inputs, outputs),
        }?;
        Ok(Call { op, root, ..call })
    }

    #[inline(always)]
    pub(super) fn context(
        self,
        name: &'static str,
        collective: Collective,
        item: ItemType,
    ) -> Context {
        Context { name, collective, item, rank: self.rank, ranks: self.ranks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALLER: Caller = Caller { rank: 1, ranks: 3 };

    /// A call on f32 buffers, each given as address and bytes.
    fn raw(collective: Collective, input: (usize, usize), output: (usize, usize)) -> Result<Call> {
        let [input, output] = [input, output].map(|(at, bytes)| Region::host(at, bytes));
        let (item, buffers) = (DataType::F32.into(), Buffers::Two(input, output));
        CALLER.collective(Request { collective, item, buffers, op: Op::Sum, root: 0 })
    }

    #[test]
    fn calls_in_place_are_recognised_by_address() {
        let in_place = |collective, input, output| raw(collective, input, output).unwrap().in_place;
        assert!(in_place(Collective::AllReduce, (64, 16), (64, 16)));
        assert!(in_place(Collective::AllToAll, (64, 48), (64, 48)));
        assert!(in_place(Collective::AllGather, (80, 16), (64, 48)));
        assert!(in_place(Collective::ReduceScatter, (64, 48), (80, 16)));
        assert!(!in_place(Collective::AllReduce, (64, 16), (80, 16)));
    }

    #[test]
    fn bad_memory_is_named() {
        for (collective, input, output, cause) in [
            (Collective::AllReduce, (64, 16), (68, 16), "overlap"),
            (Collective::AllGather, (64, 16), (64, 48), "overlap"),
            (Collective::ReduceScatter, (64, 48), (96, 16), "overlap"),
            (Collective::AllReduce, (0, 16), (64, 16), "`input` is null"),
            (Collective::AllReduce, (64, 16), (130, 16), "`output` is at 0x82"),
            (Collective::AllReduce, (64, 6), (128, 6), "no whole number"),
            (Collective::AllReduce, (64, 16), (usize::MAX - 3, 16), "end of memory"),
            (Collective::SendRecv, (64, 16), (128, 16), "not a call of all ranks"),
        ] {
            let message = raw(collective, input, output).err().unwrap().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn null_is_fine_where_nothing_is_read_or_written() {
        assert_eq!(raw(Collective::AllGather, (0, 0), (0, 0)).unwrap().count, 0);
        let off_root = raw(Collective::Gather, (64, 16), (0, 48)).unwrap();
        assert_eq!((off_root.count, off_root.output.bytes, off_root.in_place), (4, 0, false));
    }

    #[test]
    fn other_types_are_counted_in_bytes() {
        let call = CALLER.send(ItemType::of::<[u16; 3]>(), Region::host(64, 12), 0).unwrap();
        assert_eq!((call.data_type, call.count), (DataType::U8, 12));
    }
}
