//! The messages from one rank to another: an unbounded queue, within a host or between two.

use std::collections::VecDeque;

use crate::memory::Clock;

/// One signal of an outbound message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sent {
    pub(crate) message: usize,
    pub(crate) round: usize,
    pub(crate) tile: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Channel {
    pub(crate) queue: VecDeque<(Sent, Clock)>,
    /// The receiver's clock at the end of the last round in which it took a message.
    pub(crate) released: Option<Clock>,
}
