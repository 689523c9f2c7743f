//! Performs a Program's moves on host memory.

use std::ptr;

use unisono_compute::{Source, Target};
use unisono_schedule::{Access, Move, Site};
use unisono_transport::{Cause, PeerHeaps};
use unisono_types::{Error, Rank, Result};

use super::cursor::Task;
use super::track::Arrival;

/// Room for the strips of a fold's sources that have to be fetched. Small enough for the cache.
const FETCH_BYTES: usize = 512 << 10;
/// A sleeping peer is woken before a move of this size, instead of after it.
const LONG_MOVE_BYTES: usize = 16 << 10;

/// Memory that moves reuse, so that they allocate only while it grows.
#[derive(Default)]
pub(super) struct Workspace {
    sources: Vec<Source>,
    targets: Vec<Target>,
    landing: Vec<CacheLine>,
    peer_heaps: PeerHeaps,
}

// SAFETY: the pointers in it mean nothing between moves.
unsafe impl Send for Workspace {}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "used through pointers")] [u8; 64]);

impl Workspace {
    #[inline]
    fn landing(&mut self, bytes: usize) -> *mut u8 {
        let lines = bytes.div_ceil(size_of::<CacheLine>());
        if self.landing.len() < lines {
            self.landing.resize(lines, CacheLine([0; 64]));
        }
        self.landing.as_mut_ptr().cast()
    }
}

/// How a source's bytes are reached.
#[derive(Clone, Copy)]
enum Origin {
    Memory(*const u8),
    /// In the mailbox from this peer of the Program, at this position.
    Packets(Rank, u32),
    /// In another process's heap.
    Process(Rank, usize),
}

impl Task<'_> {
    /// # Safety
    /// The call's buffers must be valid, and the move's inbound messages must have been taken.
    #[inline]
    pub(super) unsafe fn perform(&mut self, movement: &Move) -> Result<()> {
        let Some(count) = self.tile_len(movement.extent) else { return Ok(()) };
        if count * self.plan.widths[0] >= LONG_MOVE_BYTES {
            self.ring();
        }
        let is_lent = |source: &Access| matches!(source.site, Site::Inbound(index) if matches!(self.track.arrivals[index], Arrival::Lent(..)));
        let borrows = movement.sources.iter().any(is_lent);
        // SAFETY: the caller's contract.
        let run = |task: &mut Self| unsafe {
            if movement.is_copy() { task.copy(movement, count) } else { task.fold(movement, count) }
        };
        if !borrows {
            return run(self);
        }
        self.workspace.peer_heaps.trim();
        let membership = self.membership;
        membership
            .board()
            .borrow(membership.rank, || run(self))
            .unwrap_or_else(|| membership.check())
    }

    #[inline]
    unsafe fn copy(&mut self, movement: &Move, count: usize) -> Result<()> {
        let bytes = count * self.width(&movement.sources[0]);
        self.workspace.targets.clear();
        for target in &movement.targets {
            if let Some(target) = self.target(target, movement, 0) {
                self.workspace.targets.push(target);
            }
        }
        let from = match self.origin(&movement.sources[0])? {
            Origin::Memory(from) => from,
            elsewhere => {
                let first = self.workspace.targets.pop().map(|target| target.address);
                let to = first.unwrap_or_else(|| self.workspace.landing(bytes));
                // SAFETY: `to` is a target's tile, or was sized for one.
                unsafe { self.fetch(elsewhere, 0, to, bytes)? };
                to
            }
        };
        for target in &movement.targets {
            if let Site::Outbound(index) = target.site {
                // SAFETY: `from` holds the tile.
                unsafe { self.post(&self.plan.program.outbound[index], from, bytes) };
            }
        }
        if !self.workspace.targets.is_empty() {
            // SAFETY: all hold a tile, and lowering drops copies of memory onto itself.
            unsafe { unisono_compute::copy(self.plan.simd, from, &self.workspace.targets, bytes) };
        }
        Ok(())
    }

    /// Folds strip by strip. Packets are few enough to be a single strip.
    #[inline]
    unsafe fn fold(&mut self, movement: &Move, count: usize) -> Result<()> {
        let plan = self.plan;
        let operands = movement.sources.len() + movement.targets.len();
        let mut strip = count;
        if operands * count * plan.widths[1] > FETCH_BYTES
            && movement.sources.iter().any(|it| self.is_remote(it))
        {
            strip = (FETCH_BYTES / operands / plan.widths[1]).next_multiple_of(64);
        }
        let stride = (strip * plan.widths[1]).next_multiple_of(size_of::<CacheLine>());
        let mut done = 0;
        loop {
            let len = strip.min(count - done);
            let landing = |task: &mut Self, operand: usize| {
                task.workspace.landing(operands * stride).wrapping_add(operand * stride)
            };
            self.workspace.sources.clear();
            for (operand, source) in movement.sources.iter().enumerate() {
                let width = self.width(source);
                let address = match self.origin(source)? {
                    Origin::Memory(from) => from.wrapping_add(done * width),
                    elsewhere => {
                        let to = landing(self, operand);
                        // SAFETY: each operand has `stride` bytes there.
                        unsafe { self.fetch(elsewhere, done * width, to, len * width)? };
                        to
                    }
                };
                self.workspace.sources.push(Source {
                    address,
                    wide: source.wide,
                    scaled: source.scaled,
                });
            }
            // Packets of one width share one result.
            let mut packed = [ptr::null_mut::<u8>(); 2];
            self.workspace.targets.clear();
            for (operand, target) in (movement.sources.len()..).zip(&movement.targets) {
                let result = &mut packed[usize::from(target.wide)];
                if let Some(target) = self.target(target, movement, done) {
                    self.workspace.targets.push(target);
                } else if result.is_null() {
                    *result = landing(self, operand);
                    self.workspace.targets.push(Target {
                        address: *result,
                        wide: target.wide,
                        streaming: false,
                    });
                }
            }
            let Workspace { sources, targets, .. } = &*self.workspace;
            // SAFETY: each holds `len` elements of its width, and they coincide or are disjoint.
            unsafe {
                plan.reducer.fold(sources, targets, len, self.arguments.scalar, movement.completes)
            };
            for target in &movement.targets {
                if let Site::Outbound(index) = target.site {
                    let (result, bytes) =
                        (packed[usize::from(target.wide)], len * self.width(target));
                    // SAFETY: the fold has just written it.
                    unsafe { self.post(&plan.program.outbound[index], result, bytes) };
                }
            }
            done += len;
            if done == count {
                return Ok(());
            }
        }
    }

    #[inline]
    fn width(&self, access: &Access) -> usize {
        self.plan.widths[usize::from(access.wide)]
    }

    /// The address of a site in this rank's own memory.
    #[inline]
    fn own_address(&self, site: Site) -> Option<*mut u8> {
        match site {
            Site::Chunk(chunk) => Some(ptr::with_exposed_provenance_mut(self.tile_address(chunk))),
            Site::Slot(slot) => Some(self.membership.region.at(self.slot_offset(slot)).as_ptr()),
            Site::Inbound(_) | Site::Outbound(_) => None,
        }
    }

    /// A target from its element `first` on, unless it is packets.
    #[inline]
    fn target(&self, access: &Access, movement: &Move, first: usize) -> Option<Target> {
        let address = self.own_address(access.site)?.wrapping_add(first * self.width(access));
        let is_output = matches!(access.site, Site::Chunk(_));
        let streaming = is_output && self.plan.streaming[usize::from(movement.completes)];
        Some(Target { address, wide: access.wide, streaming })
    }

    fn is_remote(&self, source: &Access) -> bool {
        let Site::Inbound(index) = source.site else { return false };
        let peer = self.track.rank_of(self.plan.program.inbound[index].peer);
        matches!(self.track.arrivals[index], Arrival::Lent(_, None))
            && !self.membership.is_thread[peer]
    }

    #[inline]
    fn origin(&mut self, source: &Access) -> Result<Origin> {
        let Site::Inbound(index) = source.site else {
            return Ok(Origin::Memory(
                self.own_address(source.site).expect("a source is never outbound"),
            ));
        };
        let membership = self.membership;
        let peer = self.plan.program.inbound[index].peer;
        Ok(match self.track.arrivals[index] {
            Arrival::Packets(position) => Origin::Packets(peer, position),
            Arrival::Staged(offset) => Origin::Memory(membership.region.at(offset).as_ptr()),
            Arrival::Lent(address, _) if membership.is_thread[self.track.rank_of(peer)] => {
                Origin::Memory(ptr::with_exposed_provenance(address))
            }
            Arrival::Lent(address, None) => Origin::Process(self.track.rank_of(peer), address),
            Arrival::Lent(address, Some(extent)) => {
                let mapped =
                    self.workspace.peer_heaps.translate(&membership.region, extent, address);
                Origin::Memory(
                    mapped.map_err(|error| membership.break_down(self.cursor.call, error))?,
                )
            }
        })
    }

    /// Copies `bytes` from `offset` in a source. Packets can only be fetched whole.
    #[inline]
    unsafe fn fetch(
        &mut self,
        origin: Origin,
        offset: usize,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller provides `to`, and the source holds a whole tile.
        unsafe {
            match origin {
                Origin::Memory(from) => ptr::copy_nonoverlapping(from.add(offset), to, bytes),
                Origin::Packets(peer, position) => {
                    self.track.link(peer).receiver.read(position, to, bytes)
                }
                Origin::Process(peer, address) => {
                    let outcome = self.membership.processes[peer].read(address + offset, to, bytes);
                    return outcome.map_err(|cause| self.unreadable(peer, &cause));
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn unreadable(&self, peer: Rank, cause: &std::io::Error) -> Error {
        let (membership, call) = (self.membership, self.cursor.call);
        // A dying process loses its memory a moment before it counts as exited.
        if cause.raw_os_error() == Some(libc::ESRCH) {
            return membership.fail(membership.report(Cause::Died, peer, call));
        }
        let action =
            format!("read rank {peer}'s buffer in {call} (UNISONO_SINGLE_COPY=off avoids that)");
        membership.break_down(call, Error::system(action, cause).blaming(peer))
    }
}
