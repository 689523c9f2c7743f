//! Capturing a stream's work, and replaying it.

use std::any::Any;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use unisono_types::Result;

use super::{Observers, Stream, foreign_graph};
use crate::cuda::abi::{self, Handle};
use crate::{lock, release};

/// What captured work depends on.
#[derive(Default)]
pub(super) struct Captured {
    pub observers: Observers,
    /// By address, since a capture often names one buffer many times.
    resources: HashMap<usize, Arc<dyn Any + Send + Sync>>,
}

/// Captured work that can be launched many times. It keeps alive what that work uses.
pub struct Graph {
    stream: Stream,
    template: Handle,
    executable: Handle,
    captured: Captured,
    /// The driver does not let two threads use one graph at once.
    launching: Mutex<()>,
}

impl Stream {
    /// Turns the work that `enqueue` puts on the stream into a graph, without running it.
    pub fn capture(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        // The last chance for kernels that wait to be loaded to get into this graph.
        crate::release::RELEASER.collect();
        self.begin_capture()?;
        let outcome = catch_unwind(AssertUnwindSafe(enqueue));
        let graph = self.end_capture();
        outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        let mut graph = graph?;
        let cuda = self.device().enter_relaxed()?;
        // SAFETY: the pointer is valid, and the template is a finished capture.
        unsafe { cuda.cuGraphInstantiateWithFlags(&mut graph.executable, graph.template, 0) }?;
        // Otherwise the first launch would do this, while peers' kernels are already waiting.
        // SAFETY: the graph and the stream are live.
        self.enqueue(|cuda, stream| unsafe { cuda.cuGraphUpload(graph.executable, stream) })?;
        Ok(graph)
    }

    /// During a capture, ours or anyone's, makes the graph hold `resources`. Otherwise does nothing.
    pub fn keep_alive(
        &self,
        resources: impl IntoIterator<Item = Arc<dyn Any + Send + Sync>>,
    ) -> Result<()> {
        if let Some(captured) = &mut lock(&self.0.ledger).captured {
            let by_address = resources.into_iter().map(|it| (Arc::as_ptr(&it).addr(), it));
            captured.resources.extend(by_address);
        } else if let Some((_, graph)) = self.0.queue.capture()? {
            foreign_graph::attach(self.device(), graph, Arc::new(Vec::from_iter(resources)))?;
        }
        Ok(())
    }

    fn begin_capture(&self) -> Result<()> {
        let mut ledger = lock(&self.0.ledger);
        self.refuse_in_capture("begin another capture on")?;
        // The relaxed mode lets the captured code allocate, and leaves other threads alone.
        // SAFETY: the stream is live.
        self.enqueue(|cuda, stream| unsafe {
            cuda.cuStreamBeginCapture_v2(stream, abi::CU_STREAM_CAPTURE_MODE_RELAXED)
        })?;
        ledger.captured = Some(Captured::default());
        Ok(())
    }

    fn end_capture(&self) -> Result<Graph> {
        let mut template = Handle::NULL;
        let mut ledger = lock(&self.0.ledger);
        // SAFETY: the stream is live, and the pointer is valid.
        let ended =
            self.enqueue(|cuda, stream| unsafe { cuda.cuStreamEndCapture(stream, &mut template) });
        let captured = ledger.captured.take().unwrap_or_default();
        drop(ledger);
        ended?;
        let (stream, executable) = (self.clone(), Handle::NULL);
        Ok(Graph { stream, template, executable, captured, launching: Mutex::new(()) })
    }
}

impl Graph {
    /// Enqueues the captured work on the stream that it was captured from.
    pub fn launch(&self) -> Result<()> {
        let (stream, observers) = (&self.stream, &self.captured.observers);
        stream.refuse_in_capture("launch a graph on")?;
        let _launching = lock(&self.launching);
        let mut launch = || {
            // SAFETY: the graph is live, and holds what its work uses.
            stream.enqueue(|cuda, stream| unsafe { cuda.cuGraphLaunch(self.executable, stream) })
        };
        observers.replay(stream, &mut launch)?;
        observers.iter().for_each(|observer| stream.observe(observer));
        Ok(())
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "graph on {:?}", self.stream)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let (template, executable) = (self.template, self.executable);
        release::defer(
            self.stream.device(),
            // SAFETY: both are ours, and no launch is running by then.
            move |cuda| unsafe {
                if executable != Handle::NULL {
                    cuda.cuGraphExecDestroy(executable)?;
                }
                cuda.cuGraphDestroy(template)
            },
            std::mem::take(&mut self.captured),
        );
    }
}
