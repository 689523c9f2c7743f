//! Streams over verbs: reliable connections on InfiniBand and RoCE.

mod connection;
mod device;
mod gpu_pool;
mod gpu_ring;
mod nic;
mod queue_pair;
mod registry;
mod stream;
mod verbs;

#[cfg(all(test, not(unisono_loom)))]
mod layout_test;

pub(crate) use self::connection::connect;
pub use self::gpu_pool::{GpuAccess, GpuMemory, GpuPool, GpuTile};
pub(crate) use self::nic::{Address, Nic, Rdma, nics};
pub(crate) use self::registry::{Lasting, Loan};
pub(crate) use self::stream::Stream;
