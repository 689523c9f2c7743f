//! The libraries that run collectives within an island, behind one trait.

mod plugin;
mod vendors;

use std::path::Path;
use std::sync::Arc;

use unisono_types::{Collective, DataType, Operator, Result, named_enum};

use crate::{DeviceRuntime, Platform, RawStream};

named_enum! {
    /// A library that can run an island.
    pub enum Library: "island library" {
        /// NVIDIA.
        Nccl = "nccl",
        /// AMD.
        Rccl = "rccl",
        /// Iluvatar.
        Ixccl = "ixccl",
        /// Hygon.
        Duccl = "duccl",
        /// MetaX.
        Mccl = "mccl",
        /// Moore Threads.
        Musaccl = "musaccl",
        /// Cambricon.
        Cncl = "cncl",
        /// Huawei.
        Hccl = "hccl",
        /// Kunlunxin.
        Xccl = "xccl",
        /// Our plugin for MPI.
        Mpi = "mpi",
        /// Our plugin for Gloo.
        Gloo = "gloo",
        /// Anybody's plugin, which needs a path.
        Plugin = "plugin",
    }
}

impl Library {
    /// Loads it from `path`, or else from its usual places. It is never unloaded.
    pub fn load(self, path: Option<&Path>) -> Result<Arc<dyn IslandLibrary>> {
        match self {
            Self::Xccl | Self::Mpi | Self::Gloo | Self::Plugin => plugin::load(self, path),
            _ => vendors::load(self, path),
        }
    }
}

/// Gives this member's bytes to all of its island, and returns everyone's, by member. Their lengths
/// may differ. All members must call it equally often.
pub type AllGather<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Vec<Vec<u8>>>;

/// A rank's place in its island.
#[derive(Clone)]
pub struct Seat {
    /// Its number there.
    pub member: usize,
    /// How many there are, which may be 1.
    pub members: usize,
    /// Its device, if the library has a [platform](IslandLibrary::platform).
    pub device: Option<Arc<dyn DeviceRuntime>>,
}

/// A library that has been loaded.
pub trait IslandLibrary: Send + Sync {
    /// Its name, version and file, for logs and errors.
    fn description(&self) -> &str;

    /// Whose memory and streams it takes, or `None` for host memory.
    fn platform(&self) -> Option<Platform>;

    /// Sets up one member. It has a thread of its own, which is abandoned if it never returns.
    fn join(&self, seat: Seat, all_gather: AllGather<'_>) -> Result<Box<dyn Island>>;
}

/// What a library is asked to do. Buffers lie as they do for NCCL, also in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IslandCall {
    /// A `SendRecv` is a send if it has an input, and else a receive. Neither is to oneself.
    pub collective: Collective,
    /// `U8` wherever nothing is reduced.
    pub data_type: DataType,
    /// `Sum` wherever nothing is reduced.
    pub operator: Operator,
    /// The member that is the root, or the other end; 0 where there is neither.
    pub root: usize,
    /// Elements in one segment, of which there is at least one.
    pub count: usize,
    /// Its address, or 0 where this member has none.
    pub input: usize,
    /// Its address, or 0 where this member has none.
    pub output: usize,
}

/// One member's communicator in a library. Dropping it destroys that, unless it was aborted.
pub trait Island: Send + Sync {
    /// Whether it does exactly this. All members answer alike, and all offer `SendRecv` of `U8`.
    fn offers(&self, collective: Collective, data_type: DataType, operator: Operator) -> bool;

    /// Performs calls that it offers: either collectives, which all members list alike, or sends and
    /// receives, which make progress together. A device's library enqueues them on `stream`. A
    /// host's returns when they have ended, and touches no buffer afterwards, also if it fails.
    ///
    /// # Safety
    /// The buffers and the stream must be valid until then. One thread calls this at a time.
    unsafe fn perform(&self, calls: &[IslandCall], stream: RawStream) -> Result<()>;

    /// Any failure that the library has had in the background. It neither blocks nor waits for
    /// [`Self::perform`], and any thread may call it.
    fn check(&self) -> Result<()>;

    /// Makes all its calls end soon, the enqueued ones and one that is being performed too, and all
    /// later ones fail. Any thread may call it, also twice.
    fn abort(&self);
}
