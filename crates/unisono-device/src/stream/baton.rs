//! Keeps pieces of work that share state from overlapping, whichever streams they go to.

use std::sync::Mutex;

use unisono_types::Result;

use super::{Event, Stream};
use crate::cuda::abi;
use crate::lock;

/// Marks the end of the latest piece. Waiting for the piece, and not for its whole stream, adds no
/// dependency on unrelated work, which could close a cycle between ranks.
#[derive(Default)]
pub struct Baton(Mutex<[Option<Mark>; 2]>);

/// The latest piece that was enqueued, or the latest that was captured.
struct Mark {
    event: Event,
    capture: Option<u64>,
    /// The stream's handle, unless another could get the same while this one still has work.
    stream: Option<usize>,
}

impl Baton {
    /// Has `enqueue` put the next piece on `stream`. A graph can depend on nothing outside it, so
    /// in a capture the piece follows only earlier pieces of that capture.
    pub fn pass(&self, stream: &Stream, enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
        let capture = stream.0.queue.capture_id()?;
        let identity = (stream.0.owned || capture.is_some()).then(|| stream.as_raw().addr());
        let mut marks = lock(&self.0);
        let mark = &mut marks[usize::from(capture.is_some())];
        let is_elsewhere = |mark: &&Mark| {
            mark.capture == capture && (identity.is_none() || mark.stream != identity)
        };
        if let Some(Mark { event, .. }) = mark.as_ref().filter(is_elsewhere) {
            // SAFETY: the stream and the event are live.
            stream.enqueue(|cuda, stream| unsafe {
                cuda.cuStreamWaitEvent(stream, event.handle, 0)
            })?;
        }
        let outcome = enqueue();
        let event = match mark.take() {
            Some(Mark { event, .. }) => {
                // SAFETY: as above. Waits that are already enqueued keep the event's old meaning.
                stream
                    .enqueue(|cuda, stream| unsafe { cuda.cuEventRecord(event.handle, stream) })
                    .map(|()| event)
            }
            None => stream.mark(abi::CU_EVENT_DISABLE_TIMING),
        };
        let marked = event.map(|event| *mark = Some(Mark { event, capture, stream: identity }));
        outcome.and(marked)
    }

    /// Whether every piece that was enqueued has ended, or never will because its GPU has failed.
    pub fn is_at_rest(&self) -> bool {
        lock(&self.0)[0].as_ref().is_none_or(|mark| mark.event.is_done().unwrap_or(true))
    }
}
