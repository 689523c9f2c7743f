//! How the ranks of one host find each other and exchange bytes. Internal: use the `unisono` crate.

mod board;
mod doorbell;
mod fork;
mod heap;
mod id;
#[cfg(all(test, loom))]
mod loom_models;
mod mailbox;
mod memory;
mod prefetch;
mod process;
mod region;
mod rendezvous;
mod revocation;
mod sync;
mod waiter;

pub use board::{Board, CallLog, Cause, Report, Station, StreamWait};
pub use doorbell::Doorbell;
pub use fork::Creator;
pub use heap::{Extent, Heap, PeerHeaps, SharedAllocation};
pub use id::UniqueId;
pub use mailbox::{Receiver, Sender, lines_for, payload_capacity};
pub use memory::{Mapping, MemoryFile};
pub use process::{Process, single_copy_available};
pub use region::{Outbox, SharedRegion, Traffic};
pub use rendezvous::Rendezvous;
pub use waiter::Waiter;
