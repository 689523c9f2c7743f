//! One call, with its types erased.

mod context;
mod custom;
mod layout;
mod region;
mod validate;
mod variable;

use std::sync::Arc;

use unisono_device::{Memory, RawStream, Stream};
use unisono_schedule::{Geometry, Segment, Segments};
use unisono_types::{Collective, Counts, DataType, Op, Rank, Signature};

use crate::Treatment;

pub use layout::Layout;
pub use validate::{Buffers, Caller, ItemType, Request};

/// The memory of one argument.
#[derive(Clone, Default)]
pub struct Region {
    /// Its address, on the host or on the GPU.
    pub address: usize,
    /// Its size.
    pub bytes: usize,
    /// Set for GPU memory.
    pub device: Option<DeviceRegion>,
}

/// What a [`Region`] on a GPU knows besides its address.
#[derive(Clone)]
pub struct DeviceRegion {
    /// The stream that orders all use of it.
    pub stream: Queue,
    /// The allocation, if it is ours, for graphs to keep alive.
    pub owner: Option<Arc<Memory>>,
}

/// A stream of the rank's device.
#[derive(Clone, PartialEq)]
pub enum Queue {
    /// Of a GPU that was opened through NVIDIA's driver.
    Gpu(Stream),
    /// Of the device that `UNISONO_ACCELERATOR` names.
    Accelerator(RawStream),
}

impl Queue {
    /// Its runtime's handle.
    pub fn as_raw(&self) -> RawStream {
        match self {
            Self::Gpu(stream) => RawStream(stream.as_raw().expose_provenance()),
            Self::Accelerator(raw) => *raw,
        }
    }

    /// The stream, if our kernels could run on it.
    pub fn on_gpu(&self) -> Option<&Stream> {
        if let Self::Gpu(stream) = self { Some(stream) } else { None }
    }
}

/// Whom a call talks to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// Every rank takes part.
    Collective,
    /// The input goes to this rank.
    SendTo(Rank),
    /// The output comes from this rank.
    RecvFrom(Rank),
}

impl Route {
    /// The other end of a send or a receive.
    #[inline]
    pub(crate) fn peer(self) -> Option<Rank> {
        if let Self::SendTo(peer) | Self::RecvFrom(peer) = self { Some(peer) } else { None }
    }
}

/// The segments of a call with variable counts, in elements of its `data_type`.
#[derive(Clone, Debug, Default)]
pub struct VariableSegments {
    /// The input's segments: one, or one for each rank.
    pub input: Vec<Segment>,
    /// The output's segments: one, or one for each rank.
    pub output: Vec<Segment>,
}

/// A call whose arguments have been checked.
#[derive(Clone)]
pub struct Call {
    /// The pattern.
    pub collective: Collective,
    /// Whom it talks to.
    pub route: Route,
    /// How it says how much data there is.
    pub counts: Counts,
    /// `U8` for plain data that is no element type, which is then counted in bytes.
    pub data_type: DataType,
    /// `Sum` where nothing is reduced.
    pub op: Op,
    /// Where the GPU reads the scalar of a pre-multiplied sum when the call runs, instead of in `op`.
    pub scalar_address: Option<u64>,
    /// 0 where there is no root. For a custom collective, its schedule's place in the catalogue.
    pub root: Rank,
    /// Elements in one segment; 0 with variable counts.
    pub count: usize,
    /// Present exactly when `counts` is `Variable`.
    pub segments: Option<Box<VariableSegments>>,
    /// What this rank contributes; empty if nothing.
    pub input: Region,
    /// What this rank gets; empty if nothing.
    pub output: Region,
    /// The smaller buffer is this rank's segment of the larger, or both are the same memory.
    /// Otherwise they do not overlap.
    pub in_place: bool,
    /// The caller asks for compression, whatever the threshold and the tuning say.
    pub is_explicit: bool,
    /// Left at its default by callers, and filled in by the communicator.
    pub treatment: Treatment,
    /// Likewise: it is a send or a receive, and others like it may be compressed within a host.
    pub is_among_coded_sends: bool,
}

impl Call {
    /// What all ranks must agree on.
    #[inline]
    pub fn signature(&self) -> Signature {
        Signature {
            collective: self.collective,
            counts: self.counts,
            data_type: self.data_type,
            operator: self.op.operator(),
            root: self.root,
            count: self.count as u64,
        }
    }

    /// The bits of the scalar, or its address.
    #[inline]
    pub(crate) fn scalar(&self) -> u64 {
        self.scalar_address.unwrap_or(self.op.scalar_bits())
    }

    /// The stream that it is ordered on, if its buffers are on a GPU.
    #[inline]
    pub fn stream(&self) -> Option<&Queue> {
        self.input.device.as_ref().or(self.output.device.as_ref()).map(|device| &device.stream)
    }

    #[inline]
    pub(crate) fn geometry(&self, pieces: usize) -> Geometry<'_> {
        let (input, output) = match &self.segments {
            Some(lists) => (Segments::Variable(&lists.input), Segments::Variable(&lists.output)),
            None => (Segments::Uniform(self.count), Segments::Uniform(self.count)),
        };
        Geometry { input, output, pieces }
    }
}
