//! Overlaps the cache misses of messages that are received one after another.
//!
//! Ranks send at about the same time, so once the first message is there, most others are too.

use crate::host::binding::{Action, Op};

/// More would crowd each other out of the processor's fill buffers.
const MOST_MESSAGES: usize = 16;
const MOST_BYTES: usize = 256;

/// Puts a [`Action::FetchAhead`] after the first of each run of receives that no send interrupts.
pub(super) fn inserted(mut ops: Vec<Op>) -> Vec<Op> {
    let mut first = 0;
    while let Some(skipped) = ops[first..].iter().position(|op| received(op).is_some()) {
        first += skipped;
        let Op { len, lag, .. } = ops[first];
        let is_send =
            |op: &Op| matches!(op.action, Action::SendPackets(_) | Action::SendAddress(_));
        let end = ops[first..].iter().position(is_send).map_or(ops.len(), |run| first + run);
        let mut messages: Vec<_> =
            ops[first..end].iter().filter_map(received).take(MOST_MESSAGES).collect();
        let (awaited, _) = messages[0];
        messages.retain(|&(link, _)| link != awaited);
        let added = usize::from(!messages.is_empty());
        if added > 0 {
            ops.insert(first + 1, Op { len, lag, action: Action::FetchAhead(messages) });
        }
        first = end + added;
    }
    ops
}

/// The link, and how much of the payload is worth fetching.
fn received(op: &Op) -> Option<(usize, usize)> {
    match &op.action {
        Action::ReceivePackets(from) | Action::ReceiveAddress(from) => {
            Some((from.link, (op.len * from.width).min(MOST_BYTES)))
        }
        _ => None,
    }
}
