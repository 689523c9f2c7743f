//! The ranks that one thread drives.

use std::time::{Duration, Instant};

use unisono::{Communicator, Graph, Op, Result, Stream};

pub(super) struct Member {
    pub(super) communicator: Communicator,
    /// Present if the buffers are on a GPU.
    pub(super) stream: Option<Stream>,
}

pub(super) struct Team(Vec<Member>);

type Work<'a> = &'a mut dyn FnMut() -> Result<()>;

impl Team {
    pub(super) fn new(members: Vec<Member>) -> Self {
        Self(members)
    }

    pub(super) fn members(&self) -> &[Member] {
        &self.0
    }

    pub(super) fn first(&self) -> &Communicator {
        &self.0[0].communicator
    }

    /// Returns once every rank of the job is here and has no work left on its GPU.
    ///
    /// Some driver calls wait for every kernel of the process, which is a deadlock if one of those
    /// waits for the caller. So ranks meet between launching kernels and doing anything else.
    pub(super) fn meet(&self) -> Result<()> {
        self.0.iter().flat_map(|member| &member.stream).try_for_each(Stream::synchronize)?;
        if let [only] = self.members() {
            return only.communicator.barrier();
        }
        unisono::group(|groups| {
            self.0.iter().for_each(|member| groups.on(&member.communicator).barrier());
        })
    }

    /// The sums or the maxima of all threads' values.
    pub(super) fn combine<const N: usize>(&self, values: [u64; N], op: Op) -> Result<[u64; N]> {
        let mut buffers = vec![[0; N]; self.0.len()];
        buffers[0] = values;
        if let [only] = self.members() {
            only.communicator.all_reduce(&mut buffers[0], op)?;
        } else {
            unisono::group(|groups| {
                for (member, buffer) in self.0.iter().zip(&mut buffers) {
                    groups.on(&member.communicator).all_reduce(buffer, op);
                }
            })?;
        }
        Ok(buffers[0])
    }

    /// How long `work` takes: on the streams if there are any, and otherwise on the host.
    pub(super) fn time(&self, work: Work) -> Result<Duration> {
        time_on(&self.0, work)
    }

    /// Records `work` in a graph for each member.
    pub(super) fn capture(&self, work: Work) -> Result<Vec<Graph>> {
        capture_on(&self.0, work)
    }
}

/// The intervals nest, so the outermost ends after every stream has finished.
fn time_on(members: &[Member], work: Work) -> Result<Duration> {
    if let [Member { stream: Some(stream), .. }, others @ ..] = members {
        return stream.time(|| time_on(others, work).map(drop));
    }
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

fn capture_on(members: &[Member], work: Work) -> Result<Vec<Graph>> {
    let [Member { stream: Some(stream), .. }, others @ ..] = members else {
        return work().map(|()| Vec::new());
    };
    let mut graphs = Vec::new();
    let graph = stream.capture(|| capture_on(others, work).map(|inner| graphs = inner))?;
    graphs.push(graph);
    Ok(graphs)
}
