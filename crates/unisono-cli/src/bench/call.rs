//! Making the call that is being measured.
//!
//! Calls that only move data have one type of each size, which keeps the build short.

use unisono::{Buffer, BufferMut, Communicator, Element, Group, Op, Result};

use super::operation::Operation::*;
use super::shape::Shape;

/// One rank's arguments.
pub(super) struct Arguments<'a, I, O> {
    pub(super) communicator: &'a Communicator,
    pub(super) shape: &'a Shape,
    pub(super) op: Op,
    pub(super) input: I,
    pub(super) output: O,
}

/// Makes a thread's calls a number of times, back to back.
pub(super) trait Repeat {
    fn repeat<T: Element, I: Buffer<T>, O: BufferMut<T>>(
        calls: &mut [Arguments<I, O>],
        times: usize,
    ) -> Result<()>;
}

/// Defines a [`Repeat`] from a body that suits both a `Communicator` and a `Group`, which share
/// only their methods' names. Several ranks' calls go in one group.
macro_rules! repeat {
    ($name:ident, |$on:ident, $call:pat_param| $body:expr) => {
        pub(super) struct $name;

        impl Repeat for $name {
            fn repeat<T: Element, I: Buffer<T>, O: BufferMut<T>>(
                calls: &mut [Arguments<I, O>],
                times: usize,
            ) -> Result<()> {
                if let [only] = calls {
                    let $on = only.communicator;
                    return (0..times).try_for_each(|_| {
                        let $call = only;
                        $body
                    });
                }
                (0..times).try_for_each(|_| {
                    unisono::group(|groups| {
                        for call in &mut *calls {
                            let $on = groups.on(call.communicator);
                            let $call = call;
                            $body
                        }
                    })
                })
            }
        }
    };
}

repeat!(Reducing, |on, Arguments { shape, op, input, output, .. }| {
    match (shape.operation, shape.in_place) {
        (AllReduce, false) => on.all_reduce_into(input, output, *op),
        (AllReduce, true) => on.all_reduce(output, *op),
        (ReduceScatter, false) => on.reduce_scatter(input, output, *op),
        (ReduceScatter, true) => on.reduce_scatter_in_place(output, *op),
        (Reduce, false) => on.reduce_into(input, output, *op, shape.root),
        (Reduce, true) => on.reduce(output, *op, shape.root),
        (other, _) => unreachable!("{other:?} does not reduce"),
    }
});

repeat!(Moving, |on, Arguments { shape, input, output, .. }| {
    match (shape.operation, shape.in_place) {
        (AllGather, false) => on.all_gather(input, output),
        (AllGather, true) => on.all_gather_in_place(output),
        (Broadcast, false) => on.broadcast_into(input, output, shape.root),
        (Broadcast, true) => on.broadcast(output, shape.root),
        (Gather, false) => on.gather(input, output, shape.root),
        (Gather, true) => on.gather_in_place(output, shape.root),
        (Scatter, false) => on.scatter(input, output, shape.root),
        (Scatter, true) => on.scatter_in_place(output, shape.root),
        (AllToAll, false) => on.all_to_all(input, output),
        (AllToAll, true) => on.all_to_all_in_place(output),
        (AllToAllV, false) => {
            on.all_to_all_v(input, &shape.send_counts, output, &shape.receive_counts)
        }
        (AllToAllV, true) => on.all_to_all_v_in_place(output, &shape.send_counts),
        (SendRecv, _) => on.pass_on(shape, input, output),
        (other, _) => unreachable!("{other:?} reduces"),
    }
});

/// One step of a ring, under one name on a `Communicator` and on a `Group`.
trait PassOn<'a>: Sized {
    type Outcome;

    fn pass_on<T: Element>(
        self,
        shape: &Shape,
        input: &'a impl Buffer<T>,
        output: &'a mut impl BufferMut<T>,
    ) -> Self::Outcome;
}

impl<'a> PassOn<'a> for &mut Group<'a> {
    type Outcome = ();

    fn pass_on<T: Element>(
        self,
        shape: &Shape,
        input: &'a impl Buffer<T>,
        output: &'a mut impl BufferMut<T>,
    ) {
        self.send(input, shape.next);
        self.recv(output, shape.previous);
    }
}

impl<'a> PassOn<'a> for &'a Communicator {
    type Outcome = Result<()>;

    fn pass_on<T: Element>(
        self,
        shape: &Shape,
        input: &'a impl Buffer<T>,
        output: &'a mut impl BufferMut<T>,
    ) -> Result<()> {
        self.group(|group| group.pass_on(shape, input, output))
    }
}
