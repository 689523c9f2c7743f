//! A communicator, and what the C interface keeps beside it.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use unisono_runtime::primitives::Primitive;
use unisono_runtime::{Communicator, DeviceRegion, Queue, Region, Registration, Window};

use crate::abi::RawStream;
use crate::handle::Handle;
use crate::operators::PreMulSum;
use crate::profile::Profile;
use crate::status::{Failure, Outcome};

pub(crate) struct Rank {
    pub(crate) handle: Handle,
    pub(crate) profile: Arc<Profile>,
    pub(crate) phase: Phase,
    pub(crate) operators: HashMap<c_int, PreMulSum>,
    pub(crate) registrations: HashMap<Token, Registration>,
    pub(crate) windows: HashMap<Token, Arc<Window>>,
    pub(crate) primitives: HashMap<Token, Primitive>,
    pub(crate) comm: Communicator,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    Revoked,
    Finalized,
}

/// The handle of a registration, a window or a primitive. No two in a process are the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Token(usize);

impl Token {
    pub(crate) const NULL: Self = Self(0);

    pub(crate) fn new() -> Self {
        static LATEST: AtomicUsize = AtomicUsize::new(0);
        Self(LATEST.fetch_add(1, Relaxed) + 1)
    }
}

impl Rank {
    pub(crate) fn new(handle: Handle, profile: Arc<Profile>, comm: Communicator) -> Self {
        let (operators, registrations, windows, primitives) = Default::default();
        Self {
            handle,
            profile,
            phase: Phase::Open,
            operators,
            registrations,
            windows,
            primitives,
            comm,
        }
    }

    #[inline(always)]
    pub(crate) fn check_open(&self) -> Outcome {
        match self.phase {
            Phase::Open => Ok(()),
            Phase::Revoked => Err(Failure::usage(
                "the communicator has been revoked; split, shrink or destroy it",
            )),
            Phase::Finalized => {
                Err(Failure::usage("the communicator has been finalized; destroy it"))
            }
        }
    }

    /// The caller's stream, unless the rank takes host pointers.
    ///
    /// # Safety
    /// It is a stream of the rank's device until its call, or its group, has been enqueued.
    #[inline(always)]
    pub(crate) unsafe fn stream(&self, raw: RawStream) -> Option<Queue> {
        // SAFETY: the caller's contract, and no queue is kept for longer.
        unsafe { self.comm.queue(unisono_device::RawStream(raw.expose_provenance())) }
    }

    pub(crate) fn window(&self, token: Token) -> Outcome<&Arc<Window>> {
        let unknown =
            || Failure::argument("the window is null, deregistered, or another communicator's");
        self.windows.get(&token).ok_or_else(unknown)
    }
}

/// A caller's buffer, which is on a GPU if there is a stream.
#[inline(always)]
pub(crate) fn region(start: *const c_void, bytes: usize, stream: &Option<Queue>) -> Region {
    let device = stream.clone().map(|stream| DeviceRegion { stream, owner: None });
    Region { address: start.expose_provenance(), bytes, device }
}
