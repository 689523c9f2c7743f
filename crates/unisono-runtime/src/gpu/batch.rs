//! Planned calls for one stream.

use std::ops::Range;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use unisono_device::Stream;
use unisono_observe::Trace;
use unisono_types::Result;

use super::launches::Launches;
use super::proxy::{Order, Proxy};
use super::{Footing, Resource, Turns};
use crate::Choice;

pub(crate) struct Batch {
    /// In the order in which they are enqueued.
    works: SmallVec<[Work; 1]>,
    stream: Stream,
    turns: Arc<Turns>,
    /// What a graph must keep alive.
    pub(super) needs: SmallVec<[Resource; 4]>,
    last_choice: Option<Choice>,
}

pub(super) enum Work {
    Kernels(Launches),
    Proxied(Arc<Proxy>, Arc<Order>),
}

impl Work {
    fn steps(&self) -> usize {
        match self {
            Self::Kernels(launches) => launches.steps(),
            Self::Proxied(..) => 1,
        }
    }
}

impl Batch {
    pub(super) fn new(stream: &Stream, footing: &Footing) -> Self {
        let (turns, needs) = (footing.turns.clone(), smallvec![footing.anchor.clone()]);
        Self { works: SmallVec::new(), stream: stream.clone(), turns, needs, last_choice: None }
    }

    pub(super) fn push(&mut self, work: Work, last_choice: Option<Choice>) {
        self.works.push(work);
        self.last_choice = last_choice;
    }

    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }

    pub(crate) fn last_choice(&self) -> Option<Choice> {
        self.last_choice
    }

    /// Its parts that can be enqueued one by one.
    pub(crate) fn steps(&self) -> usize {
        self.works.iter().map(Work::steps).sum()
    }

    /// # Safety
    /// As for [`Self::enqueue_steps`].
    pub(crate) unsafe fn enqueue(&self) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.enqueue_steps(0..self.steps()) }
    }

    /// # Safety
    /// The buffers must be valid for as long as the stream, or a graph made from it, uses them.
    pub(crate) unsafe fn enqueue_steps(&self, steps: Range<usize>) -> Result<()> {
        let (stream, turns) = (&self.stream, &self.turns);
        let needs = if steps.start == 0 { &self.needs[..] } else { &[] };
        let traced = turns.membership.trace.as_ref().map(|trace| (trace, Trace::now()));
        let all =
            self.works.iter().flat_map(|work| (0..work.steps()).map(move |step| (work, step)));
        // SAFETY: the caller's contract, and the baton keeps the kernels apart.
        let launch = |(work, step): (&Work, usize)| unsafe {
            match work {
                Work::Kernels(launches) => launches.launch_step(stream, step),
                Work::Proxied(proxy, order) => proxy.launch(stream, order),
            }
        };
        let outcome = turns
            .take(stream, needs, || all.skip(steps.start).take(steps.len()).try_for_each(launch));
        if let (Some((trace, start)), Some(choice)) = (traced, self.last_choice) {
            trace.span(0, "launch", format_args!("enqueue on the GPU, by {choice}"), start);
        }
        outcome
    }
}
