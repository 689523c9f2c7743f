//! Keeps releases off while a caller's stream is waiting, since they would block behind it.

use std::sync::Mutex;

use crate::release::{Activity, Watched};
use crate::runtime::RawStream;
use crate::{Event, lock};

/// The end of our latest work on each stream, which outlives the stream if need be.
#[derive(Default)]
pub(super) struct Pending(Mutex<Vec<(RawStream, Event)>>);

impl Pending {
    pub(super) fn note(&self, stream: RawStream, end: Event) {
        let mut ends = lock(&self.0);
        match ends.iter_mut().find(|(known, _)| *known == stream) {
            Some((_, latest)) => *latest = end,
            None => {
                ends.retain(is_unfinished);
                ends.push((stream, end));
            }
        }
    }
}

impl Watched for Pending {
    fn activity(&self) -> Activity {
        let mut ends = lock(&self.0);
        ends.retain(is_unfinished);
        if ends.is_empty() { Activity::Idle } else { Activity::Busy }
    }
}

/// An error means a broken context, which runs nothing any more.
fn is_unfinished((_, end): &(RawStream, Event)) -> bool {
    matches!(end.is_done(), Ok(false))
}
