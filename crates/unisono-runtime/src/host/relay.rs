//! What a Program does besides its own steps when a device or a library does a part of the call.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustc_hash::FxHashMap;
use unisono_schedule::Chunk;
use unisono_types::{Error, ErrorKind, Rank, Result};

use super::binding::{At, base};
use super::cursor::Task;
use crate::Route;

/// Where a token is written before it is sent, and where one arrives.
pub(super) const TOKENS: [At; 2] =
    [At { base: base::LANDING, offset: 0 }, At { base: base::LANDING, offset: 1 }];

/// What binding adds to a Program.
#[derive(Default)]
pub(crate) struct Harness {
    /// They come first. So the members of an island check each other's calls, which its library
    /// would not.
    pub(crate) tokens: Vec<Token>,
    /// What the tokens say, since members that differ in it would not meet in the library.
    pub(crate) is_on_device: bool,
    /// Each chunk's offset from the [`Gate`], if the Program runs on a mirror.
    pub(crate) places: Option<FxHashMap<Chunk, usize>>,
    /// The length of the longest chunk that the mirror is filled with.
    pub(crate) longest_input: usize,
}

/// A message that carries little more than its fingerprint.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    pub(crate) peer: Rank,
    pub(crate) is_sent: bool,
    pub(crate) count: usize,
}

#[derive(Debug)]
pub(super) enum RelayAction {
    Sign {
        is_on_device: bool,
    },
    Compare {
        peer: Rank,
    },
    /// Hands on the output that is whole, `lag` elements behind the round, and awaits its input.
    Exchange {
        lag: usize,
        longest_input: usize,
    },
}

/// The head of a mirror, by which a stream and a Program keep pace. Both count the elements of
/// every chunk.
#[repr(C, align(64))]
pub(crate) struct Gate {
    /// How much of the input is there.
    pub(crate) filled: AtomicU64,
    /// Once all tokens have come, one more than the output that is there.
    pub(crate) ready: AtomicU64,
    /// That of a pre-multiplied sum, if it comes from the device.
    pub(crate) scalar: AtomicU64,
    /// The Program is waiting for input, and so keeps no deadline.
    pub(crate) is_starved: AtomicBool,
}

impl Gate {
    /// # Safety
    /// `address` must be that of a mirror that outlives the result.
    pub(crate) unsafe fn at<'a>(address: usize) -> &'a Self {
        // SAFETY: the caller's contract, and any bytes that a mirror starts with are valid.
        unsafe { &*std::ptr::with_exposed_provenance(address) }
    }

    /// Before a run, while nothing else uses it.
    pub(crate) fn reset(&self) {
        [&self.filled, &self.ready, &self.scalar]
            .into_iter()
            .for_each(|word| word.store(0, Relaxed));
        self.is_starved.store(false, Relaxed);
    }

    /// Lets the stream pass for good.
    pub(crate) fn open(&self) {
        self.ready.store(u64::MAX, Release);
    }
}

impl Task<'_> {
    /// False if the round's input has yet to come. Earlier rounds have handled `done` elements.
    ///
    /// # Safety
    /// The call's buffers must be valid.
    #[inline(never)]
    pub(super) unsafe fn relay(&mut self, action: &RelayAction, done: usize) -> Result<bool> {
        let [own, theirs] = TOKENS.map(|at| self.track.address(at));
        // SAFETY: the landing has room for tokens, and a relay's buffers start with its gate.
        unsafe {
            match *action {
                RelayAction::Sign { is_on_device } => own.write(is_on_device.into()),
                RelayAction::Compare { peer } if own.read() != theirs.read() => {
                    return Err(self.differ_in_place(peer, own.read() != 0));
                }
                RelayAction::Compare { .. } => {}
                RelayAction::Exchange { lag, longest_input } => {
                    let gate = Gate::at(self.arguments.addresses[0]);
                    // Each pairs with the stream's wait or store.
                    gate.ready.store(1 + done.saturating_sub(lag) as u64, Release);
                    let needed = (done + self.plan.binding.tile).min(longest_input);
                    let is_filled = gate.filled.load(Acquire) >= needed as u64;
                    gate.is_starved.store(!is_filled, Relaxed);
                    return Ok(is_filled);
                }
            }
        }
        Ok(true)
    }

    #[cold]
    fn differ_in_place(&self, peer: Rank, is_on_device: bool) -> Error {
        let (rank, call) = (self.membership.rank, self.cursor.call);
        let peer = if let Route::RecvFrom(sender) = self.arguments.route { sender } else { peer };
        let (on_device, on_host) = if is_on_device { (rank, peer) } else { (peer, rank) };
        let message = format!(
            "rank {on_device} made {call} on device buffers, but rank {on_host} on host buffers; \
             the ranks that share an island library must agree on that"
        );
        self.membership.break_down(call, Error::new(ErrorKind::Mismatch, message).blaming(peer))
    }
}
