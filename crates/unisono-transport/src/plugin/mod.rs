//! Streams over a network plugin that was written for NCCL.

mod abi;
mod channel;
mod connection;
mod library;
mod stream;

pub(crate) use self::connection::connect;
pub(crate) use self::library::{Plugin, Summary};
pub(crate) use self::stream::Stream;
