//! Makes a [`Schedule`] of each rank's steps.

use unisono_formats::ScheduleFile;
use unisono_schedule::{
    self as inner, Buffer, Channel, Chunk, Operand, Origin, Promise, Share, StepId,
};
use unisono_types::{Collective, Error, Fingerprint, Hosts, Result};

use super::{Schedule, Step, Steps};

/// The most segments in all outputs of a custom collective together.
const MOST_RESULTS: usize = 1 << 24;

/// Makes a [`Schedule`]. A wrong argument is reported by [`build`](Self::build).
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it is finished"]
pub struct ScheduleBuilder {
    name: String,
    ranks: usize,
    goal: Result<Goal>,
    root: usize,
    pieces: usize,
    islands: Option<Hosts>,
    channel: Option<Channel>,
}

/// How many segments of one length the buffers of a [custom collective](Schedule::custom) have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segments {
    /// In each rank's input.
    pub inputs: usize,
    /// In each rank's output.
    pub outputs: usize,
}

#[derive(Clone, Debug)]
enum Goal {
    Standard(Collective),
    Custom(Promise),
}

impl Schedule {
    /// Starts an algorithm for `collective` on `ranks` ranks. Its name cannot be that of a built-in
    /// algorithm, such as `ring`, nor start with `unisono-`, as those of later ones will.
    pub fn builder(
        name: impl Into<String>,
        collective: Collective,
        ranks: usize,
    ) -> ScheduleBuilder {
        let goal = match collective {
            Collective::SendRecv => Err("sends and receives take no schedule"),
            _ if collective.is_custom() => Err("a custom collective starts with `custom`"),
            _ => Ok(Goal::Standard(collective)),
        };
        let goal = check_ranks(ranks).and(goal.map_err(Error::invalid_argument));
        ScheduleBuilder::new(name.into(), ranks, goal)
    }

    /// Starts a collective of your own, whose input and output have `segments` of one length.
    ///
    /// `result(rank, segment)` lists what that output segment must hold, each as a rank and a
    /// segment of its input. Several are reduced, and with none the segment is left as it is. It is
    /// called by name, with [`custom`](crate::Communicator::custom) or, if it reduces anything,
    /// [`custom_reduce`](crate::Communicator::custom_reduce).
    pub fn custom<Origins: IntoIterator<Item = (usize, usize)>>(
        name: impl Into<String>,
        ranks: usize,
        segments: Segments,
        mut result: impl FnMut(usize, usize) -> Origins,
    ) -> ScheduleBuilder {
        let (Segments { inputs, outputs }, most) = (segments, Promise::MAX_SEGMENTS);
        let goal = check_ranks(ranks).and_then(|()| {
            if [inputs, outputs].iter().any(|it| !(1..=most).contains(it))
                || ranks * outputs > MOST_RESULTS
            {
                return Err(Error::invalid_argument(format!(
                    "the input has {inputs} segments and the output {outputs}, but a buffer has 1 \
                     to {most}, and all outputs together at most {MOST_RESULTS}"
                )));
            }
            let mut origins = |rank, segment| {
                result(rank, segment)
                    .into_iter()
                    .map(|(rank, segment)| Origin { rank, segment })
                    .collect()
            };
            let of_rank = |rank| (0..outputs).map(|segment| origins(rank, segment)).collect();
            Ok(Goal::Custom(Promise { inputs, outputs: (0..ranks).map(of_rank).collect() }))
        });
        ScheduleBuilder::new(name.into(), ranks, goal)
    }
}

impl ScheduleBuilder {
    fn new(name: String, ranks: usize, goal: Result<Goal>) -> Self {
        Self { name, ranks, goal, root: 0, pieces: 1, islands: None, channel: None }
    }

    /// Cuts each segment into this many chunks, instead of one. A call's count need not be a
    /// multiple of it.
    pub fn pieces(self, pieces: usize) -> Self {
        Self { pieces, ..self }
    }

    /// The root of the calls that it serves, instead of 0.
    pub fn root(self, root: usize) -> Self {
        Self { root, ..self }
    }

    /// A number for each rank that is the same within an island, such as
    /// [`Communicator::islands`](crate::Communicator::islands) gives. Otherwise all are in one.
    pub fn islands(self, islands: &[usize]) -> Self {
        Self { islands: Some(Hosts::new(islands)), ..self }
    }

    /// The channel of the steps that name none. Otherwise it is chosen by the size of each call.
    pub fn channel(self, channel: Channel) -> Self {
        Self { channel: Some(channel), ..self }
    }

    /// Runs `write` for each rank, and verifies what they add up to.
    ///
    /// An error names the rank and the chunk that end wrong, or the steps that deadlock. Each
    /// rank's steps are numbered from 0.
    pub fn build(self, write: impl FnMut(&mut Steps)) -> Result<Schedule> {
        let schedule = self.assemble(write);
        let file = schedule.and_then(|schedule| ScheduleFile::new(&self.name, schedule));
        file.map(Schedule::of)
            .map_err(|cause| cause.about(format_args!("`{}`", self.name.escape_debug())))
    }

    fn assemble(&self, mut write: impl FnMut(&mut Steps)) -> Result<inner::Schedule> {
        let (goal, ranks) = (self.goal.as_ref().map_err(Error::clone)?, self.ranks);
        let islands = self.islands.clone().unwrap_or_else(|| Hosts::single(ranks));
        if islands.ranks() != ranks {
            let message = format!("`islands` has {} ranks, but there are {ranks}", islands.ranks());
            return Err(Error::invalid_argument(message));
        }
        let mut written = Vec::with_capacity(ranks);
        for rank in 0..ranks {
            let mut steps = Steps::new(&islands, rank);
            write(&mut steps);
            if let Some(stranger) = steps.stranger {
                return Err(Error::invalid_argument(format!(
                    "rank {rank} names rank {stranger} in an island's call, but there are {ranks} ranks"
                )));
            }
            written.push(steps.steps);
        }

        // Any chunk will do until the extents are inferred, and only these ranks lack an input.
        let only_root_gives =
            matches!(goal, Goal::Standard(Collective::Broadcast | Collective::Scatter));
        let extent = Chunk {
            buffer: if only_root_gives { Buffer::Output } else { Buffer::Input },
            index: 0,
        };
        let share = |steps: &Vec<Step>| Share {
            steps: steps.iter().map(|it| self.step(it, extent)).collect(),
        };
        let schedule = self.of_shares(goal, &islands, written.iter().map(share).collect());
        let schedule = schedule.map_err(|cause| match self.pieces_for(goal, &islands, &written) {
            Some(needed) if needed > self.pieces => Error::invalid_argument(format!(
                "{cause}; `pieces` is {}, and these chunks need it to be {needed} or more",
                self.pieces
            )),
            _ => cause,
        });
        Ok(schedule?.inferred(|StepId { rank, index }| written[rank][index].rounds)?)
    }

    fn of_shares(
        &self,
        goal: &Goal,
        islands: &Hosts,
        shares: Vec<Share>,
    ) -> Result<inner::Schedule> {
        match goal {
            &Goal::Standard(collective) => {
                inner::Schedule::from_shares(collective, islands, self.root, self.pieces, shares)
            }
            Goal::Custom(_) if self.root != 0 => {
                Err(Error::invalid_argument("a custom collective has no root"))
            }
            Goal::Custom(promise) => {
                inner::Schedule::custom(promise.clone(), islands, self.pieces, shares)
            }
        }
    }

    /// The fewest pieces with which the buffers have every chunk that is named.
    fn pieces_for(&self, goal: &Goal, islands: &Hosts, written: &[Vec<Step>]) -> Option<usize> {
        let outline =
            self.of_shares(goal, islands, vec![Share::default(); self.ranks]).ok()?.outline;
        let of_rank = |(rank, steps): (usize, &Vec<Step>)| {
            let operands = steps.iter().flat_map(|it| it.sources.iter().chain(&it.targets));
            let needed =
                |it: Chunk| it.index.checked_div(outline.segments(rank, it.buffer))?.checked_add(1);
            operands.filter_map(Operand::chunk).filter_map(needed).max()
        };
        written.iter().enumerate().filter_map(of_rank).max()
    }

    fn step(&self, step: &Step, extent: Chunk) -> inner::Step {
        let Step { sources, targets, stage, lane, channel, island, .. } = step.clone();
        let channel = channel.or(self.channel);
        inner::Step { stage, lane, channel, island, ..inner::Step::new(sources, targets, extent) }
    }
}

fn check_ranks(ranks: usize) -> Result<()> {
    match ranks {
        1..=Fingerprint::MAX_RANKS => Ok(()),
        _ => Err(Error::invalid_argument(format!(
            "`ranks` is {ranks}, but a schedule has 1 to {}",
            Fingerprint::MAX_RANKS
        ))),
    }
}
