//! Every call, declared once for [`Communicator`] and [`Group`].

use bytemuck::Pod;
use unisono_runtime::{Buffers, Call, Caller, ItemType, Layout, Request};
use unisono_types::{Collective, Element, Op, Result};

use crate::{Buffer, BufferMut, Communicator, Group, Stream};

/// Turns each declaration into a method of `Communicator` that runs the call, and one of `Group`
/// that records it. Its body is [`Declared`], and must borrow every buffer for `'a`.
macro_rules! calls {
    ($(
        $(#[$doc:meta])*
        fn $name:ident $(<$($layout:lifetime,)? T: $bound:ident>)?
            ($($argument:ident: $type:ty),* $(,)?) = |$caller:pat_param| $checked:expr;
    )+) => {
        /// # Calls
        ///
        /// Reductions take an [`Element`] type, and the other calls any plain old data. A *whole*
        /// has one *shard* for each rank, in rank order. The buffers of one call are all on the
        /// host, or all on one [`Stream`].
        #[allow(clippy::needless_lifetimes, reason = "`Group` shares the signatures")]
        impl Communicator {$(
            $(#[$doc])*
            #[inline]
            pub fn $name<'a, $($($layout,)? T: $bound)?>(
                &'a self,
                $($argument: $type),*
            ) -> Result<()> {
                let $caller = self.caller();
                let call = $checked;
                // SAFETY: the buffers are borrowed for `'a`. Host memory is used only until this
                // returns, and device memory is freed in the order of its stream.
                unsafe { call.run_on(&self.inner) }
            }
        )+}

        impl<'a> Group<'a> {$(
            #[doc = concat!("Adds a [`Communicator::", stringify!($name), "`].")]
            pub fn $name$(<$($layout,)? T: $bound>)?(&mut self, $($argument: $type),*) {
                let caller = self.caller();
                let $caller = caller;
                let call = $checked.checked_by(caller);
                // SAFETY: the call was just checked, and its buffers are borrowed for `'a`.
                unsafe { self.record(call) }
            }
        )+}
    };
}

#[inline(always)]
fn one<T: Pod>(buffer: &mut (impl BufferMut<T> + ?Sized)) -> Buffers {
    Buffers::InPlace(buffer.region_mut())
}

#[inline(always)]
fn two<T: Pod>(
    input: &(impl Buffer<T> + ?Sized),
    output: &mut (impl BufferMut<T> + ?Sized),
) -> Buffers {
    Buffers::Two(input.region(), output.region_mut())
}

#[inline(always)]
fn moving<T: Pod>(collective: Collective, buffers: Buffers, root: usize) -> Request {
    Request { collective, item: ItemType::of::<T>(), buffers, op: Op::Sum, root }
}

#[inline(always)]
fn reducing<T: Element>(collective: Collective, buffers: Buffers, op: Op, root: usize) -> Request {
    Request { collective, item: T::DATA_TYPE.into(), buffers, op, root }
}

/// What a declaration's body makes: a checked call, or a request that is checked when it is used.
trait Declared {
    fn checked_by(self, caller: Caller) -> Result<Call>;

    /// # Safety
    /// The buffers must be valid, and free of other use, until the call has ended.
    unsafe fn run_on(self, communicator: &unisono_runtime::Communicator) -> Result<()>;
}

impl Declared for Request {
    fn checked_by(self, caller: Caller) -> Result<Call> {
        caller.collective(self)
    }

    #[inline(always)]
    unsafe fn run_on(self, communicator: &unisono_runtime::Communicator) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { communicator.run_request(self) }
    }
}

impl Declared for Result<Call> {
    fn checked_by(self, _: Caller) -> Result<Call> {
        self
    }

    #[inline]
    unsafe fn run_on(self, communicator: &unisono_runtime::Communicator) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { communicator.run(&self?) }
    }
}

#[inline]
fn barrier(caller: Caller, stream: Option<&Stream>) -> Result<Call> {
    Ok(caller.barrier(stream.map(|stream| unisono_runtime::Queue::Gpu(stream.inner().clone()))))
}

calls! {
    /// Sends `input` to rank `to`, which receives it with [`recv`](Self::recv).
    ///
    /// Messages between two ranks arrive in order. A send may wait for its receive, so ranks
    /// that both send and receive should do so in a [`group`](Self::group).
    ///
    #[doc = on_three_ranks!("
let mut message = [0u8; 5];
match rank {
    0 => comm.send(b\"hello\", 2)?,
    2 => comm.recv(&mut message, 0)?,
    _ => {}
}
assert_eq!(&message == b\"hello\", rank == 2);
")]
    fn send<T: Pod>(input: &'a (impl Buffer<T> + ?Sized), to: usize)
        = |caller| caller.send(ItemType::of::<T>(), input.region(), to);

    /// Fills `output` with the next message from rank `from`, which has the same length and type.
    fn recv<T: Pod>(output: &'a mut (impl BufferMut<T> + ?Sized), from: usize)
        = |caller| caller.recv(ItemType::of::<T>(), output.region_mut(), from);

    /// Returns when every rank has called it.
    fn barrier() = |caller| barrier(caller, None);

    /// Holds back later work on `stream` until every rank's stream has come this far.
    fn barrier_on(stream: &Stream) = |caller| barrier(caller, Some(stream));

    /// Copies the root's `buffer` into every other rank's.
    ///
    #[doc = on_three_ranks!("
let mut seed = [100 + rank];
comm.broadcast(&mut seed, 2)?;
assert_eq!(seed, [102]);
")]
    fn broadcast<T: Pod>(buffer: &'a mut (impl BufferMut<T> + ?Sized), root: usize)
        = |_| moving::<T>(Collective::Broadcast, one(buffer), root);

    /// Copies the root's `input` into every rank's `output`. Off the root, `input` is ignored and
    /// may be empty.
    fn broadcast_into<T: Pod>(
        input: &'a (impl Buffer<T> + ?Sized),
        output: &'a mut (impl BufferMut<T> + ?Sized),
        root: usize,
    ) = |_| moving::<T>(Collective::Broadcast, two(input, output), root);

    /// Replaces the root's `buffer` with the reduction of all ranks'. The others are unchanged.
    ///
    #[doc = on_three_ranks!("
let mut loss = [1.0 + rank as f64];
comm.reduce(&mut loss, Op::Max, 0)?;
assert_eq!(loss, [[3.0], [2.0], [3.0]][rank]);
")]
    fn reduce<T: Element>(buffer: &'a mut (impl BufferMut<T> + ?Sized), op: Op, root: usize)
        = |_| reducing::<T>(Collective::Reduce, one(buffer), op, root);

    /// Puts the reduction of all ranks' `input` into the root's `output`. Off the root, `output`
    /// is ignored and may be empty.
    fn reduce_into<T: Element>(
        input: &'a (impl Buffer<T> + ?Sized),
        output: &'a mut (impl BufferMut<T> + ?Sized),
        op: Op,
        root: usize,
    ) = |_| reducing::<T>(Collective::Reduce, two(input, output), op, root);

    /// Replaces every rank's `buffer` with the reduction of all of them.
    ///
    #[doc = on_three_ranks!("
let mut values = [1, rank as i32];
comm.all_reduce(&mut values, Op::Sum)?;
assert_eq!(values, [3, 3]);
")]
    fn all_reduce<T: Element>(buffer: &'a mut (impl BufferMut<T> + ?Sized), op: Op)
        = |_| reducing::<T>(Collective::AllReduce, one(buffer), op, 0);

    /// Puts the reduction of all ranks' `input` into every rank's `output`.
    ///
    #[doc = on_three_ranks!("
let weight = [0.5f32, 0.25, 0.25][rank];
let mut mean = [0.0f32];
comm.all_reduce_into(&[4.0 * rank as f32], &mut mean, Op::pre_mul_sum(weight))?;
assert_eq!(mean, [3.0]);
")]
    fn all_reduce_into<T: Element>(
        input: &'a (impl Buffer<T> + ?Sized),
        output: &'a mut (impl BufferMut<T> + ?Sized),
        op: Op,
    ) = |_| reducing::<T>(Collective::AllReduce, two(input, output), op, 0);

    /// Collects every rank's `shard` in the root's `whole`. Off the root, `whole` is ignored and
    /// may be empty.
    ///
    #[doc = on_three_ranks!("
if rank == 0 {
    let mut whole = [0; 3];
    comm.gather(&[10 * rank], &mut whole, 0)?;
    assert_eq!(whole, [0, 10, 20]);
} else {
    comm.gather(&[10 * rank], &mut [], 0)?;
}
")]
    fn gather<T: Pod>(
        shard: &'a (impl Buffer<T> + ?Sized),
        whole: &'a mut (impl BufferMut<T> + ?Sized),
        root: usize,
    ) = |_| moving::<T>(Collective::Gather, two(shard, whole), root);

    /// A [`gather`](Self::gather) in which the root's `buffer` is the whole, with its own shard
    /// already in place. Every other rank's is its shard.
    fn gather_in_place<T: Pod>(buffer: &'a mut (impl BufferMut<T> + ?Sized), root: usize)
        = |_| moving::<T>(Collective::Gather, one(buffer), root);

    /// Gives every rank its `shard` of the root's `whole`. Off the root, `whole` is ignored and
    /// may be empty.
    ///
    #[doc = on_three_ranks!("
let whole = if rank == 0 { vec![0, 10, 20] } else { vec![] };
let mut shard = [0];
comm.scatter(&whole, &mut shard, 0)?;
assert_eq!(shard, [10 * rank]);
")]
    fn scatter<T: Pod>(
        whole: &'a (impl Buffer<T> + ?Sized),
        shard: &'a mut (impl BufferMut<T> + ?Sized),
        root: usize,
    ) = |_| moving::<T>(Collective::Scatter, two(whole, shard), root);

    /// A [`scatter`](Self::scatter) in which the root's `buffer` is the whole, which is left
    /// unchanged. Every other rank's is its shard.
    fn scatter_in_place<T: Pod>(buffer: &'a mut (impl BufferMut<T> + ?Sized), root: usize)
        = |_| moving::<T>(Collective::Scatter, one(buffer), root);

    /// Collects every rank's `shard` in every rank's `whole`.
    ///
    #[doc = on_three_ranks!("
let mut whole = [0; 6];
comm.all_gather(&[rank, 10 * rank], &mut whole)?;
assert_eq!(whole, [0, 0, 1, 10, 2, 20]);
")]
    fn all_gather<T: Pod>(
        shard: &'a (impl Buffer<T> + ?Sized),
        whole: &'a mut (impl BufferMut<T> + ?Sized),
    ) = |_| moving::<T>(Collective::AllGather, two(shard, whole), 0);

    /// An [`all_gather`](Self::all_gather) in which this rank's shard is already in `whole`.
    fn all_gather_in_place<T: Pod>(whole: &'a mut (impl BufferMut<T> + ?Sized))
        = |_| moving::<T>(Collective::AllGather, one(whole), 0);

    /// Gives every rank its `shard` of the reduction of all ranks' `whole`.
    ///
    #[doc = on_three_ranks!("
let mut shard = [0];
comm.reduce_scatter(&[1, 10, 100], &mut shard, Op::Sum)?;
assert_eq!(shard, [[3], [30], [300]][rank]);
")]
    fn reduce_scatter<T: Element>(
        whole: &'a (impl Buffer<T> + ?Sized),
        shard: &'a mut (impl BufferMut<T> + ?Sized),
        op: Op,
    ) = |_| reducing::<T>(Collective::ReduceScatter, two(whole, shard), op, 0);

    /// A [`reduce_scatter`](Self::reduce_scatter) into this rank's shard of `whole`. The rest of
    /// `whole` is unchanged.
    fn reduce_scatter_in_place<T: Element>(whole: &'a mut (impl BufferMut<T> + ?Sized), op: Op)
        = |_| reducing::<T>(Collective::ReduceScatter, one(whole), op, 0);

    /// Sends shard `r` of `input` to rank `r`, and receives shard `r` of `output` from it.
    ///
    #[doc = on_three_ranks!("
let input = [0, 1, 2].map(|to| 10 * rank + to);
let mut output = [0; 3];
comm.all_to_all(&input, &mut output)?;
assert_eq!(output, [rank, 10 + rank, 20 + rank]);
")]
    fn all_to_all<T: Pod>(
        input: &'a (impl Buffer<T> + ?Sized),
        output: &'a mut (impl BufferMut<T> + ?Sized),
    ) = |_| moving::<T>(Collective::AllToAll, two(input, output), 0);

    /// An [`all_to_all`](Self::all_to_all) in which each shard received replaces the one sent.
    fn all_to_all_in_place<T: Pod>(buffer: &'a mut (impl BufferMut<T> + ?Sized))
        = |_| moving::<T>(Collective::AllToAll, one(buffer), 0);

    /// An [`all_gather`](Self::all_gather) of shards of any length. All ranks give the same
    /// counts in `layout`, which says where each shard goes in `whole`.
    ///
    #[doc = on_three_ranks!("
let mut whole = [9; 3];
comm.all_gather_v(&vec![rank; rank], &mut whole, &[0, 1, 2])?;
assert_eq!(whole, [1, 2, 2]);

let mut spaced = [9; 4];
comm.all_gather_v(&vec![rank; rank], &mut spaced, Layout::with_offsets(&[0, 1, 2], &[0, 3, 0]))?;
assert_eq!(spaced, [2, 2, 9, 1]);
")]
    fn all_gather_v<'l, T: Pod>(
        shard: &'a (impl Buffer<T> + ?Sized),
        whole: &'a mut (impl BufferMut<T> + ?Sized),
        layout: impl Into<Layout<'l>>,
    ) = |caller| caller.all_gather_v(ItemType::of::<T>(), two(shard, whole), layout.into());

    /// An [`all_gather_v`](Self::all_gather_v) in which this rank's shard is already in `whole`.
    fn all_gather_v_in_place<'l, T: Pod>(
        whole: &'a mut (impl BufferMut<T> + ?Sized),
        layout: impl Into<Layout<'l>>,
    ) = |caller| caller.all_gather_v(ItemType::of::<T>(), one(whole), layout.into());

    /// A [`reduce_scatter`](Self::reduce_scatter) into shards of any length. All ranks give the
    /// same counts in `layout`, which says where each shard lies in `whole`.
    ///
    #[doc = on_three_ranks!("
let mut shard = vec![0; rank];
comm.reduce_scatter_v(&[1, 10, 100], &mut shard, &[0, 1, 2], Op::Sum)?;
assert_eq!(shard, [&[][..], &[3], &[30, 300]][rank]);
")]
    fn reduce_scatter_v<'l, T: Element>(
        whole: &'a (impl Buffer<T> + ?Sized),
        shard: &'a mut (impl BufferMut<T> + ?Sized),
        layout: impl Into<Layout<'l>>,
        op: Op,
    ) = |caller| caller.reduce_scatter_v(T::DATA_TYPE.into(), two(whole, shard), layout.into(), op);

    /// A [`reduce_scatter_v`](Self::reduce_scatter_v) into this rank's shard of `whole`. The rest
    /// of `whole` is unchanged.
    fn reduce_scatter_v_in_place<'l, T: Element>(
        whole: &'a mut (impl BufferMut<T> + ?Sized),
        layout: impl Into<Layout<'l>>,
        op: Op,
    ) = |caller| caller.reduce_scatter_v(T::DATA_TYPE.into(), one(whole), layout.into(), op);

    /// An [`all_to_all`](Self::all_to_all) of shards of any length. What one rank's
    /// `input_layout` sends to another must be as long as what that one's `output_layout` expects.
    ///
    #[doc = on_three_ranks!("
// Every rank sends r elements to rank r.
let mut output = vec![0; 3 * rank];
comm.all_to_all_v(&[rank; 3], &[0, 1, 2], &mut output, &[rank; 3])?;
assert_eq!(output, [&[][..], &[0, 1, 2], &[0, 0, 1, 1, 2, 2]][rank]);
")]
    fn all_to_all_v<'l, T: Pod>(
        input: &'a (impl Buffer<T> + ?Sized),
        input_layout: impl Into<Layout<'l>>,
        output: &'a mut (impl BufferMut<T> + ?Sized),
        output_layout: impl Into<Layout<'l>>,
    ) = |caller| caller.all_to_all_v(
        ItemType::of::<T>(),
        (input.region(), input_layout.into()),
        (output.region_mut(), output_layout.into()),
    );

    /// An [`all_to_all_v`](Self::all_to_all_v) in which each shard received replaces the one
    /// sent, so two ranks send each other the same number of elements.
    fn all_to_all_v_in_place<'l, T: Pod>(
        buffer: &'a mut (impl BufferMut<T> + ?Sized),
        layout: impl Into<Layout<'l>>,
    ) = |caller| {
        caller.all_to_all_v_in_place(ItemType::of::<T>(), buffer.region_mut(), layout.into())
    };
}
