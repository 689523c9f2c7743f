//! Making the call that is being measured.

use unisono::{Buffer, BufferMut, Communicator, Element, Group, Op, Result};

use super::operation::Operation;
use super::shape::Shape;

/// One rank's arguments.
pub(super) struct Call<'a, I, O> {
    pub(super) communicator: &'a Communicator,
    pub(super) shape: &'a Shape,
    pub(super) op: Op,
    pub(super) input: I,
    pub(super) output: O,
}

/// Makes a collective call on a `Communicator` or a `Group`, which share only their methods' names.
macro_rules! dispatch {
    ($on:expr, $call:expr, send_recv: $send_recv:expr) => {{
        use Operation::*;
        let Call { shape, op, input, output, .. } = $call;
        let (op, root, input) = (*op, shape.root, &*input);
        match (shape.operation, shape.in_place) {
            (AllReduce, false) => $on.all_reduce_into(input, output, op),
            (AllReduce, true) => $on.all_reduce(output, op),
            (AllGather, false) => $on.all_gather(input, output),
            (AllGather, true) => $on.all_gather_in_place(output),
            (ReduceScatter, false) => $on.reduce_scatter(input, output, op),
            (ReduceScatter, true) => $on.reduce_scatter_in_place(output, op),
            (Broadcast, false) => $on.broadcast_into(input, output, root),
            (Broadcast, true) => $on.broadcast(output, root),
            (Reduce, false) => $on.reduce_into(input, output, op, root),
            (Reduce, true) => $on.reduce(output, op, root),
            (Gather, false) => $on.gather(input, output, root),
            (Gather, true) => $on.gather_in_place(output, root),
            (Scatter, false) => $on.scatter(input, output, root),
            (Scatter, true) => $on.scatter_in_place(output, root),
            (AllToAll, false) => $on.all_to_all(input, output),
            (AllToAll, true) => $on.all_to_all_in_place(output),
            (AllToAllV, false) => {
                $on.all_to_all_v(input, &shape.send_counts, output, &shape.receive_counts)
            }
            (AllToAllV, true) => $on.all_to_all_v_in_place(output, &shape.send_counts),
            (SendRecv, _) => $send_recv(shape, input, output),
        }
    }};
}

/// Makes one rank's call `times` times, back to back.
pub(super) fn repeat<T: Element, I: Buffer<T>, O: BufferMut<T>>(
    mut call: Call<I, O>,
    times: usize,
) -> Result<()> {
    let communicator = call.communicator;
    let send_recv = |shape: &Shape, input: &I, output: &mut O| {
        communicator.group(|group| pass_on(group, shape, input, output))
    };
    for _ in 0..times {
        dispatch!(communicator, &mut call, send_recv: send_recv)?;
    }
    Ok(())
}

/// Makes several ranks' calls `times` times, each time in one group.
pub(super) fn repeat_together<T: Element, I: Buffer<T>, O: BufferMut<T>>(
    calls: &mut [Call<I, O>],
    times: usize,
) -> Result<()> {
    for _ in 0..times {
        unisono::group(|groups| {
            for call in &mut *calls {
                let group = groups.on(call.communicator);
                dispatch!(group, call, send_recv: |shape, from, to| pass_on(group, shape, from, to));
            }
        })?;
    }
    Ok(())
}

fn pass_on<'a, T: Element>(
    group: &mut Group<'a>,
    shape: &Shape,
    input: &'a impl Buffer<T>,
    output: &'a mut impl BufferMut<T>,
) {
    group.send(input, shape.next);
    group.recv(output, shape.previous);
}
