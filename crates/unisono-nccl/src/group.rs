//! Groups: what a thread asks for between their start and end is issued together.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;

use unisono_runtime::{Call, OneSided, Prepared, Queue};

use crate::chore::{self, Chore};
use crate::handle::{Handle, Held};
use crate::rank::Rank;
use crate::status::{Failure, Outcome};
use crate::{ending, export};

thread_local! {
    /// Apart from the rest, so that a call outside a group looks at one word.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// With no destructor, which would run before a program's own handlers for its exit.
    static OPEN: ManuallyDrop<RefCell<Group>> = ManuallyDrop::default();
}

#[derive(Default)]
struct Group {
    /// In the order in which their communicators first came up.
    shares: Vec<Share>,
    chores: Vec<Chore>,
    doomed: Vec<Handle>,
    /// After a function has failed in a group, nothing of it is issued.
    failure: Option<Failure>,
}

/// What a group has for one communicator.
struct Share {
    comm: Handle,
    calls: Vec<Call>,
    one_sided: Vec<(OneSided, usize)>,
    /// Everything runs on the first, as if it were on all.
    streams: Vec<Queue>,
    launch_events: Vec<*mut c_void>,
}

/// Something that a communicator is asked to do with buffers or signals.
pub(crate) enum Entry {
    /// With the event to record at its launch, or null.
    Call(Call, *mut c_void),
    /// With its peer.
    OneSided(OneSided, usize, Option<Queue>),
}

impl From<Call> for Entry {
    fn from(call: Call) -> Self {
        Self::Call(call, std::ptr::null_mut())
    }
}

export! {
    fn ncclGroupStart() {
        DEPTH.set(DEPTH.get() + 1);
        Ok(())
    }

    fn ncclGroupEnd() {
        leave()?.map_or(Ok(()), |group| group.issue())
    }

    fn ncclGroupSimulateEnd(_estimate: *mut c_void) {
        leave()?.into_iter().flat_map(|group| group.chores).for_each(Chore::cancel);
        Err(Failure::usage("Unisono does not estimate a group's time; the group has ended, and nothing was issued"))
    }
}

#[inline(always)]
pub(crate) fn is_open() -> bool {
    DEPTH.get() > 0
}

pub(crate) fn spoil(failure: &Failure) {
    if is_open() {
        with_open(|group| _ = group.failure.get_or_insert(failure.clone()));
    }
}

pub(crate) fn add_chore(chore: Chore) {
    with_open(|group| group.chores.push(chore));
}

pub(crate) fn destroy_at_end(comm: Handle) {
    with_open(|group| group.doomed.push(comm));
}

/// Issues `entry`, unless that is left to the end of a group.
///
/// # Safety
/// Its buffers, stream and event must be valid until then, and its buffers until it has run.
pub(crate) unsafe fn submit(rank: Held, entry: Entry) -> Outcome {
    rank.check_open()?;
    if is_open() {
        with_open(|group| group.share_of(rank.handle).add(entry));
        return Ok(());
    }
    let mut share = Share::new(rank.handle);
    share.add(entry);
    // SAFETY: the caller's contract.
    unsafe { issue(&[(&rank, &share)]) }
}

fn with_open<T>(change: impl FnOnce(&mut Group) -> T) -> T {
    OPEN.with(|group| change(&mut group.borrow_mut()))
}

/// Returns the group if this was its outermost end.
fn leave() -> Outcome<Option<Group>> {
    let unbalanced =
        || Failure::usage("there is no group to end: this thread has not called ncclGroupStart");
    DEPTH.set(DEPTH.get().checked_sub(1).ok_or_else(unbalanced)?);
    Ok((!is_open()).then(|| with_open(std::mem::take)))
}

impl Group {
    fn share_of(&mut self, comm: Handle) -> &mut Share {
        let index = self.shares.iter().position(|share| share.comm == comm).unwrap_or_else(|| {
            self.shares.push(Share::new(comm));
            self.shares.len() - 1
        });
        &mut self.shares[index]
    }

    /// # Safety
    /// That of [`submit`], for each entry.
    unsafe fn issue(self) -> Outcome {
        let refusal = |failure: &Failure| {
            Failure::new(
                failure.code(),
                format_args!("nothing of the group was issued, because {failure}"),
            )
        };
        // SAFETY: the contract of `submit`.
        let outcome = self
            .failure
            .as_ref()
            .map_or_else(|| unsafe { self.issue_shares() }, |it| Err(refusal(it)));
        let outcome = match outcome {
            Ok(()) => chore::run_all(self.chores),
            Err(failure) => {
                self.chores.into_iter().for_each(Chore::cancel);
                Err(failure)
            }
        };
        self.doomed.into_iter().try_for_each(ending::destroy).and(outcome)
    }

    /// # Safety
    /// That of [`submit`], for each entry.
    unsafe fn issue_shares(&self) -> Outcome {
        // In one order on all threads, so that none waits for another that waits for it.
        let mut handles: Vec<_> = self.shares.iter().map(|share| share.comm).collect();
        handles.sort();
        let ranks: Vec<Held> =
            handles.iter().map(|handle| handle.hold()).collect::<Outcome<_>>()?;
        ranks.iter().try_for_each(|rank| rank.check_open())?;
        let rank_of = |share: &Share| &*ranks[handles.partition_point(|&it| it < share.comm)];
        let work: Vec<_> = self.shares.iter().map(|share| (rank_of(share), share)).collect();
        // SAFETY: the contract of `submit`.
        unsafe { issue(&work) }
    }
}

impl Share {
    fn new(comm: Handle) -> Self {
        let (calls, one_sided, streams, launch_events) = Default::default();
        Self { comm, calls, one_sided, streams, launch_events }
    }

    fn add(&mut self, entry: Entry) {
        let stream = match &entry {
            Entry::Call(call, _) => call.stream(),
            Entry::OneSided(.., stream) => stream.as_ref(),
        };
        self.streams.extend(stream.filter(|it| !self.streams.contains(it)).cloned());
        match entry {
            Entry::Call(mut call, event) => {
                for place in call.input.device.iter_mut().chain(&mut call.output.device) {
                    place.stream = self.streams[0].clone();
                }
                self.calls.push(call);
                self.launch_events.extend((!event.is_null()).then_some(event));
            }
            Entry::OneSided(call, peer, _) => self.one_sided.push((call, peer)),
        }
    }

    /// # Safety
    /// That of [`submit`], for each entry.
    unsafe fn begin(&self, rank: &Rank) -> Outcome {
        let Some((first, others)) = self.streams.split_first() else { return Ok(()) };
        others.iter().try_for_each(|other| rank.comm.order(other, first))?;
        self.launch_events.iter().try_for_each(|&event| {
            let stream = first
                .on_gpu()
                .ok_or_else(|| Failure::usage("only NVIDIA's GPUs have launch events"))?;
            // SAFETY: the contract of `submit`.
            Ok(unsafe { stream.record_raw(event) }?)
        })
    }

    /// # Safety
    /// That of [`submit`], for each entry.
    unsafe fn run_one_sided(&self, rank: &Rank, waits: bool) -> Outcome {
        let mut calls =
            self.one_sided.iter().filter(|(call, _)| matches!(call, OneSided::Wait(_)) == waits);
        // SAFETY: the contract of `submit`.
        Ok(calls.try_for_each(|(call, peer)| unsafe {
            rank.comm.run_one_sided(call, *peer, self.streams.first())
        })?)
    }

    fn end(&self, rank: &Rank) -> Outcome {
        Ok(self
            .streams
            .iter()
            .skip(1)
            .try_for_each(|other| rank.comm.order(&self.streams[0], other))?)
    }
}

/// Puts and signals go first and waits last, so that none of them can hold up another.
///
/// # Safety
/// That of [`submit`], for each entry.
unsafe fn issue(work: &[(&Rank, &Share)]) -> Outcome {
    let with_calls = work.iter().filter(|(_, share)| !share.calls.is_empty());
    let mut prepared: Vec<_> = with_calls
        .map(|(rank, share)| rank.comm.prepare(&share.calls))
        .collect::<Result<_, _>>()?;
    // SAFETY: the contract of `submit`. Each communicator has one share.
    unsafe {
        work.iter().try_for_each(|(rank, share)| {
            share.begin(rank).and_then(|()| share.run_one_sided(rank, false))
        })?;
        match prepared.len() {
            1 => prepared.remove(0).run()?,
            _ => Prepared::run_together(prepared)?,
        }
        work.iter().try_for_each(|(rank, share)| {
            share.run_one_sided(rank, true).and_then(|()| share.end(rank))
        })
    }
}
