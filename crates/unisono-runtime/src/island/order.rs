//! Calls that begin together: their relays, and the acts of their stream.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use unisono_types::{Rank, Result};

use super::members;
use super::planner::IslandPlan;
use super::post::Post;
use super::script::{Act, Script, perform};
use super::workspace::{ALIGNMENT, Head, Workspace, Workspaces};
use crate::host::{Arguments, Completion, Gate, Job};
use crate::{Call, Route};

pub(super) struct Order {
    pub(super) jobs: Vec<Job>,
    /// Those of the jobs' mirrors. Either all have one or none, and then there are no acts.
    gates: Vec<usize>,
    pub(super) acts: Vec<Act>,
    pub(super) workspace: Option<Workspace>,
    /// Whom the library may wait for.
    pub(super) partners: Vec<Rank>,
    /// For a caller with host buffers.
    pub(super) completion: Option<Arc<Completion>>,
}

impl Order {
    pub(super) fn new(
        post: &Post,
        planned: &[(&Call, &IslandPlan)],
        workspaces: &mut Workspaces,
        completion: Arc<Completion>,
    ) -> Result<Self> {
        let membership = post.membership();
        let (rank, islands) = (membership.rank, &membership.islands);
        let (library, mut pinned) = (post.library().map(|it| &*it.island), ALIGNMENT);
        let mut scripts = Vec::new();
        for (call, mirror) in planned.iter().filter_map(|it| Some((it.0, it.1.mirror.as_ref()?))) {
            scripts.push(Script { call, mirror, library, rank, islands, gate: pinned, scratch: 0 });
            pinned += mirror.bytes;
        }
        // Only collectives need any, and those run in turn.
        let scratch = scripts.iter().map(Script::scratch_bytes).max();
        let workspace = scratch.map(|bytes| workspaces.at_least(pinned, bytes)).transpose()?;
        for (script, workspace) in scripts.iter_mut().zip(workspace.iter().cycle()) {
            script.gate += workspace.pinned.address;
            script.scratch = workspace.scratch.as_ref().map_or(0, |it| it.address);
        }

        let gates: Vec<_> = scripts.iter().map(|script| script.gate).collect();
        let job = |(index, &(call, it)): (usize, &(&Call, &IslandPlan))| {
            let arguments = Arguments::of(call, rank, &membership.hosts);
            let arguments = gates.get(index).map_or(arguments, |&gate| arguments.in_mirror(gate));
            Job { plan: it.plan.clone(), arguments, landing: None }
        };
        let delegated = planned.iter().filter(|(_, it)| it.plan.choice.library.is_some());
        let mut partners: Vec<_> =
            delegated.flat_map(|it| members(post, it.0).into_owned()).collect();
        partners.sort_unstable();
        partners.dedup();
        partners.retain(|&partner| partner != rank);
        Ok(Self {
            jobs: planned.iter().enumerate().map(job).collect(),
            acts: workspace.as_ref().map_or_else(Vec::new, |it| acts(&scripts, it.pinned.address)),
            completion: planned[0].0.stream().is_none().then_some(completion),
            gates,
            workspace,
            partners,
        })
    }

    pub(super) fn gates(&self) -> impl Iterator<Item = &Gate> {
        // SAFETY: they are in its workspace.
        self.gates.iter().map(|&address| unsafe { Gate::at(address) })
    }

    /// Lets the stream pass, where the relays cannot be run.
    pub(super) fn release(&self) {
        self.gates().for_each(Gate::open);
        self.workspace.iter().for_each(|it| it.head().cleared.store(1, Release));
    }
}

/// Sends to other islands wait for nothing, so they come first, and receives from there last.
/// Collectives keep their order, which is all that the members are known to agree on.
fn acts(scripts: &[Script<'_>], head: usize) -> Vec<Act> {
    let (collectives, pairs): (Vec<_>, Vec<_>) =
        scripts.iter().partition(|it| it.call.route == Route::Collective);
    let mut acts = Vec::new();
    pairs.iter().for_each(|pair| pair.fill(&mut acts));
    for script in collectives {
        // A device's library has its calls already, and is aborted if they differ.
        acts.extend(script.call.stream().is_none().then(|| script.await_output(0)));
        script.fill(&mut acts);
        let transfers = script.bypass(&mut acts);
        perform(&mut acts, transfers);
        script.drain(&mut acts);
    }
    let transfers = pairs.iter().flat_map(|pair| pair.bypass(&mut acts)).collect();
    perform(&mut acts, transfers);
    pairs.iter().for_each(|pair| pair.drain(&mut acts));
    acts.push(Act::Post { word: head + offset_of!(Head, ended), value: 1 });
    acts.push(Act::Hold { word: head + offset_of!(Head, cleared), least: 1 });
    acts
}
