//! Short names for what a [`Builder`](crate::Builder)'s steps read and write.

use unisono_types::Rank;

use crate::{Buffer, Chunk, Form, Operand};

/// A chunk of this rank's input.
pub const fn input(index: usize) -> Operand {
    Operand::Chunk(Chunk { buffer: Buffer::Input, index })
}

/// A chunk of this rank's output.
pub const fn output(index: usize) -> Operand {
    Operand::Chunk(Chunk { buffer: Buffer::Output, index })
}

/// A private chunk that holds a partial result without rounding it.
pub const fn scratch(index: usize) -> Operand {
    Operand::Scratch(index, Form::Wide)
}

/// A message to or from `peer` whose elements have not been combined with any others.
pub const fn plain(peer: Rank) -> Operand {
    Operand::Peer(peer, Form::Plain)
}

/// A message to or from `peer` that holds a partial result in the accumulator's type.
pub const fn wide(peer: Rank) -> Operand {
    Operand::Peer(peer, Form::Wide)
}

/// A message to or from `peer` that holds a result in the element type.
pub const fn rounded(peer: Rank) -> Operand {
    Operand::Peer(peer, Form::Rounded)
}
