//! How ranks find each other, exchange bytes and notice who is gone. Internal: use the `unisono`
//! crate.

mod awake;
mod board;
mod control;
mod doorbell;
mod exportable;
mod fork;
mod heap;
mod invitation;
#[cfg(all(test, unisono_loom))]
mod loom_models;
mod mailbox;
mod memory;
mod monitor;
#[cfg(all(test, not(unisono_loom)))]
mod mutation;
mod net;
mod plugin;
mod port;
mod prefetch;
mod process;
mod rdma;
mod region;
mod rendezvous;
mod retirement;
mod revocation;
mod secret;
mod station;
mod sync;
mod waiter;
mod watchlist;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use awake::AwakeClock;
pub use board::{Board, Cause, Report};
pub use control::{Endpoint, Errand, Forwarding, Placement, Recipient};
pub use doorbell::Doorbell;
pub use exportable::Exportable;
pub use fork::{Creator, PerProcess};
pub use heap::{Extent, Heap, PeerHeaps, SharedAllocation};
pub use invitation::Invitation;
pub use mailbox::{Receiver, Sender, lines_for, payload_capacity};
pub use memory::{Mapping, MemoryFile};
pub use monitor::{Monitor, spawn_quietly};
pub use net::{Contact, Network};
pub use port::{Arrival, Condition, Port};
pub use prefetch::claim_lines;
pub use process::{Process, single_copy_available};
pub use rdma::{GpuAccess, GpuMemory, GpuPool, GpuTile};
pub use region::{Capacity, Outbox, SharedRegion, Signals, Traffic};
pub use rendezvous::{Alarm, Rendezvous, Source};
pub use retirement::{covering_pages, retire};
pub use station::{CallLog, Plane, Station, StreamWait, Whereabouts};
pub use waiter::Waiter;
pub use watchlist::Watchlist;

/// Locks `mutex`. What our locks guard is whole between any two statements, so a panic spoils none.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
