//! Performs a Program's moves on host memory.

use std::time::Instant;

use unisono_codec::Scratch;
use unisono_compute::{Source, Target};
use unisono_transport::Cause;
use unisono_types::{Error, Rank, Result};

use super::binding::{BoundMove, CACHE_LINE, Operand, Written};
use super::crew::Crew;
use super::cursor::Task;
use super::gpu_moves::GpuMoves;
use super::planner::Plan;
use super::staging;
use super::track::Owner;
use crate::membership::Membership;

/// Room for the strips of a fold's sources that have to be fetched. Small enough for the cache.
const FETCH_BYTES: usize = 256 << 10;
/// A thread's part of a move is at least this long.
const SHORTEST_PART: usize = 64 << 10;
const LARGEST_CREW: usize = 4;

/// Memory that moves reuse, so that they allocate only while it grows.
#[derive(Default)]
pub(super) struct Workspace {
    /// Performs the moves instead, if the buffers are on a GPU.
    pub(super) gpu: Option<GpuMoves>,
    crew: Option<Crew>,
    sources: Vec<Source>,
    targets: Vec<Target>,
    fetched: Lines,
    /// Made for the first compressed call.
    pub(super) scratch: Option<Box<Scratch>>,
}

impl Workspace {
    pub(super) fn new(membership: &Membership, gpu: Option<GpuMoves>) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let size = membership.is_mixed.then(|| cores() / membership.neighbours().len());
        let crew = size.filter(|&size| size > 1).map(|size| Crew::new(size.min(LARGEST_CREW)));
        Self { gpu, crew, ..Self::default() }
    }
}

// SAFETY: the pointers in it mean nothing between moves.
unsafe impl Send for Workspace {}

/// One thread's share of a move.
struct Part {
    sources: Vec<Source>,
    targets: Vec<Target>,
    len: usize,
}

// SAFETY: only one thread follows its pointers.
unsafe impl Sync for Part {}

/// Bytes that start on a cache line.
#[derive(Default)]
pub(super) struct Lines(Vec<u8>);

impl Lines {
    #[inline]
    pub(super) fn at_least(&mut self, bytes: usize) -> *mut u8 {
        if self.0.len() < bytes + CACHE_LINE {
            self.0 = vec![0; bytes + CACHE_LINE];
        }
        self.0.as_mut_ptr().map_addr(|address| address.next_multiple_of(CACHE_LINE))
    }
}

impl Task<'_> {
    /// # Safety
    /// Each operand must hold `len` elements.
    #[inline(always)]
    pub(super) unsafe fn perform(&mut self, movement: &BoundMove, len: usize) -> Result<()> {
        let bytes = len * self.plan.binding.widths[0];
        let is_gauge = movement.is_gauge && bytes >= staging::SMALLEST;
        let start = (is_gauge && self.track.style.is_timing()).then(Instant::now);
        // SAFETY: the caller's contract.
        unsafe { self.perform_untimed(movement, len)? };
        if let Some(start) = start {
            // Stores that are still waiting for their lines must count too.
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
            self.track.style.record(bytes, start.elapsed());
        }
        if is_gauge {
            self.track.style.next_round();
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::perform`].
    #[inline(always)]
    unsafe fn perform_untimed(&mut self, movement: &BoundMove, len: usize) -> Result<()> {
        let track = &*self.track;
        // SAFETY: the caller's contract.
        unsafe {
            if movement.sources.iter().any(|source| track.bases[source.at.base].1 != Owner::Ours)
                || (movement.fills.is_some() && track.has_open_offers())
            {
                return self.perform_on_loan(movement, len);
            }
            if self.workspace.crew.is_some()
                && len * self.plan.binding.widths[0] >= 2 * SHORTEST_PART
            {
                self.perform_together(movement, len);
                return Ok(());
            }
            if let ([source], [target], true) =
                (&movement.sources[..], &movement.targets[..], movement.is_copy)
            {
                let (from, to) = (track.address(source.at), self.target(target, 0));
                unisono_compute::copy(self.plan.simd, from, &[to], len * self.width(source));
                return Ok(());
            }
            self.workspace.sources.clear();
            for operand in &movement.sources {
                self.workspace.sources.push(source(operand, track.address(operand.at)));
            }
            self.write(movement, &movement.targets, 0, len);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::perform`].
    unsafe fn perform_together(&mut self, movement: &BoundMove, len: usize) {
        let mut crew = self.workspace.crew.take().expect("the rank has a crew");
        let shortest = SHORTEST_PART / self.plan.binding.widths[0];
        let step = len.div_ceil(crew.size()).max(shortest).next_multiple_of(CACHE_LINE);
        let part = |first: usize| {
            let address =
                |it: &Operand| self.track.address(it.at).wrapping_add(first * self.width(it));
            Part {
                sources: movement.sources.iter().map(|it| source(it, address(it))).collect(),
                targets: movement.targets.iter().map(|it| self.target(it, first)).collect(),
                len: step.min(len - first),
            }
        };
        let parts: Vec<_> = (0..len).step_by(step).map(part).collect();
        let (plan, scalar) = (self.plan, self.arguments.scalar_on_host());
        crew.share(parts.len(), &|index| {
            let Part { sources, targets, len } = &parts[index];
            // SAFETY: the caller's contract, and the parts are disjoint.
            unsafe { apply(plan, movement, sources, targets, *len, scalar) }
        });
        self.workspace.crew = Some(crew);
    }

    /// Performs a move that uses peers' buffers, and discards it if they have taken them back.
    ///
    /// # Safety
    /// As for [`Self::perform`].
    unsafe fn perform_on_loan(&mut self, movement: &BoundMove, len: usize) -> Result<()> {
        let membership = self.membership;
        if self.track.bases[movement.sources[0].at.base].1 == Owner::Delivered {
            return Ok(());
        }
        // SAFETY: the caller's contract.
        let outcome = membership.board().borrow(membership.seat, || unsafe {
            if movement.is_copy {
                self.copy_on_loan(movement, len)
            } else {
                self.fold_on_loan(movement, len)
            }
        });
        outcome.unwrap_or_else(|| membership.check())
    }

    /// # Safety
    /// As for [`Self::perform`], and the lenders must be held off by a borrow on the board.
    unsafe fn copy_on_loan(&mut self, movement: &BoundMove, len: usize) -> Result<()> {
        let (from, mut targets) = (&movement.sources[0], &movement.targets[..]);
        let mut address = self.track.address(from.at);
        if let Owner::Process(peer) = self.track.bases[from.at.base].1 {
            let first = self.track.address(targets[0].at);
            // SAFETY: the target holds the tile.
            unsafe { self.fetch(peer, address, first, len * self.width(from))? };
            (address, targets) = (first, &targets[1..]);
        }
        self.workspace.sources.clear();
        self.workspace.sources.push(source(from, address));
        // SAFETY: the caller's contract.
        unsafe { self.write(movement, targets, 0, len) };
        Ok(())
    }

    /// Other processes' heaps are fetched strip by strip.
    ///
    /// # Safety
    /// As for [`Self::perform`], and the lenders must be held off by a borrow on the board.
    unsafe fn fold_on_loan(&mut self, movement: &BoundMove, len: usize) -> Result<()> {
        let is_remote = |it: &Operand| matches!(self.track.bases[it.at.base].1, Owner::Process(_));
        let remote = movement.sources.iter().filter(|it| is_remote(it)).count();
        let stride =
            FETCH_BYTES.checked_div(remote).map(|bytes| bytes.next_multiple_of(CACHE_LINE));
        let strip = stride.map_or(len.max(1), |stride| stride / self.plan.binding.widths[1]);
        let room = self.workspace.fetched.at_least(remote * stride.unwrap_or(0));
        for first in (0..len).step_by(strip) {
            let (part, mut free) = (strip.min(len - first), room);
            self.workspace.sources.clear();
            for operand in &movement.sources {
                let mut address =
                    self.track.address(operand.at).wrapping_add(first * self.width(operand));
                if let (Owner::Process(peer), Some(stride)) =
                    (self.track.bases[operand.at.base].1, stride)
                {
                    // SAFETY: each remote source has `stride` bytes there.
                    unsafe { self.fetch(peer, address, free, part * self.width(operand))? };
                    (address, free) = (free, free.wrapping_add(stride));
                }
                self.workspace.sources.push(source(operand, address));
            }
            // SAFETY: the caller's contract.
            unsafe { self.write(movement, &movement.targets, first, part) };
        }
        if movement.fills.is_some() {
            self.track.fill_offers();
        }
        Ok(())
    }

    /// Copies or folds the workspace's sources into `len` elements of `targets`, from `first` on.
    ///
    /// # Safety
    /// The sources must hold `len` elements here, and the targets `first + len`.
    #[inline(always)]
    unsafe fn write(
        &mut self,
        movement: &BoundMove,
        targets: &[Operand],
        first: usize,
        len: usize,
    ) {
        self.workspace.targets.clear();
        for target in targets {
            let target = self.target(target, first);
            self.workspace.targets.push(target);
        }
        if let Some(written) = movement.fills {
            let skipped = first * self.plan.binding.widths[0];
            self.track.add_offers(
                &mut self.workspace.targets,
                skipped,
                written == Written::Streamed,
            );
        }
        let Workspace { sources, targets, .. } = &*self.workspace;
        // SAFETY: the caller's contract.
        unsafe {
            apply(self.plan, movement, sources, targets, len, self.arguments.scalar_on_host())
        }
    }

    #[inline(always)]
    fn width(&self, operand: &Operand) -> usize {
        self.plan.binding.widths[usize::from(operand.wide)]
    }

    #[inline(always)]
    pub(super) fn target(&self, operand: &Operand, first: usize) -> Target {
        let address = self.track.address(operand.at).wrapping_add(first * self.width(operand));
        let streaming = match operand.written {
            Written::ForPeers => self.track.style.streams(),
            other => other == Written::Streamed,
        };
        Target { address, wide: operand.wide, streaming }
    }

    /// # Safety
    /// `to` must be writable for `bytes`.
    unsafe fn fetch(&self, peer: Rank, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        let outcome = unsafe { self.membership.processes[peer].read(from.addr(), to, bytes) };
        outcome.map_err(|cause| self.unreadable(peer, &cause))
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

/// # Safety
/// Each source and target must hold `len` elements, in this address space.
#[inline(always)]
unsafe fn apply(
    plan: &Plan,
    movement: &BoundMove,
    sources: &[Source],
    targets: &[Target],
    len: usize,
    scalar: u64,
) {
    // SAFETY: operands coincide or are disjoint, and lowering drops copies onto the source.
    unsafe {
        if movement.is_copy {
            let bytes = len * plan.binding.widths[usize::from(sources[0].wide)];
            unisono_compute::copy(plan.simd, sources[0].address, targets, bytes);
        } else {
            plan.reducer.fold(sources, targets, len, scalar, movement.completes);
        }
    }
}

#[inline(always)]
pub(super) fn source(operand: &Operand, address: *const u8) -> Source {
    Source { address, wide: operand.wide, scaled: operand.scaled }
}
