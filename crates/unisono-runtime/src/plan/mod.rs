//! What both executors need to prepare a call: its Program.

mod cache;

use std::borrow::Cow;

use unisono_schedule::{
    Algorithm, Channel, Codecs, Coding, Lowering, Outline, Program, Schedule, Share,
};
use unisono_types::{Collective, DataType, Hosts, Operator, Rank, Result};

pub(crate) use self::cache::{Cache, PlanKey};
use crate::schedules::Catalogue;
use crate::{Call, Choice, Route};

/// Everything that a Program depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub(crate) algorithm: Algorithm,
    /// The place in the catalogue of a schedule that runs instead.
    pub(crate) schedule: Option<usize>,
    /// An engine that carries all of the algorithm's messages.
    pub(crate) channel: Option<Channel>,
    pub(crate) collective: Collective,
    pub(crate) root: Rank,
    pub(crate) rank: Rank,
    /// It is a send or receive whose other end is on another host.
    pub(crate) is_remote_pair: bool,
    /// Each host's partial result stays wide.
    pub(crate) is_widened: bool,
    pub(crate) codecs: Codecs,
    pub(crate) lowering: Lowering,
}

impl Recipe {
    /// The recipe for `call` on `rank`, with everything staged. A send or receive is one side of a
    /// schedule for two.
    pub(crate) fn staged(call: &Call, choice: Choice, rank: Rank, hosts: &Hosts) -> Self {
        let (rank, is_remote_pair) = match call.route {
            Route::Collective => (rank, false),
            Route::SendTo(peer) => (0, !hosts.are_together(rank, peer)),
            Route::RecvFrom(peer) => (1, !hosts.are_together(rank, peer)),
        };
        let operator = call.op.operator();
        let has_levels = hosts.count() > 1 || hosts.has_libraries();
        let is_widened = has_levels && needs_wide_sums(call.data_type, operator);
        let premultiplied = operator == Operator::PreMulSum;
        let lowering = Lowering { in_place: call.in_place, premultiplied, ..Lowering::default() };
        Self {
            algorithm: choice.algorithm,
            schedule: choice.schedule.map(|it| it.index),
            channel: None,
            collective: call.collective,
            root: call.root,
            rank,
            is_remote_pair,
            is_widened,
            codecs: call.treatment.scopes(),
            lowering,
        }
    }

    /// The hosts of its schedule, given those of the communicator.
    pub(crate) fn hosts(&self, all: &Hosts) -> Hosts {
        if self.collective == Collective::SendRecv {
            Hosts::new([false, self.is_remote_pair])
        } else {
            all.clone()
        }
    }

    /// The Program of a built-in algorithm.
    pub(crate) fn lower(&self, all: &Hosts) -> Result<Program> {
        let hosts = self.hosts(all);
        Ok(self.lower_from(&self.blueprint(&Catalogue::default(), &hosts)?, &hosts))
    }

    /// The blueprint is for islands, each of which may span several `hosts`.
    pub(crate) fn lower_from(&self, blueprint: &Blueprint<'_>, hosts: &Hosts) -> Program {
        let is_remote = |peer| !hosts.are_together(peer, self.rank);
        self.lowering.lower(&blueprint.outline, self.rank, |rank| blueprint.share(rank), is_remote)
    }

    pub(crate) fn blueprint<'a>(
        &self,
        schedules: &'a Catalogue,
        islands: &Hosts,
    ) -> Result<Blueprint<'a>> {
        let is_coded = self.codecs != Codecs::default();
        let (outline, whole) = if let Some(index) = self.schedule {
            let loaded = &schedules.loaded[index];
            let whole = match is_coded {
                true => Cow::Owned(loaded.coded(self.codecs, |it| self.lowering.is_wide(it))?.0),
                false => Cow::Borrowed(&loaded.schedule),
            };
            (whole.outline, Some(whole))
        } else {
            let outline = self.algorithm.outline(self.collective, islands, self.root)?;
            let outline = if self.is_widened { outline.widened() } else { outline };
            let outline = self.channel.map_or(outline, |channel| outline.over(channel));
            (if is_coded { outline.coded() } else { outline }, None)
        };
        Ok(Blueprint { outline, whole, recipe: *self, islands: islands.clone() })
    }

    /// Bytes in the widest element that any rank stages or sends.
    pub(crate) fn widest(&self, outline: &Outline, data_type: DataType) -> usize {
        let wide = outline.wide || self.lowering.premultiplied;
        if wide { data_type.accumulator().size() } else { data_type.size() }
    }
}

/// A partial sum may be out of these types' range where the average is not.
pub(crate) fn needs_wide_sums(data_type: DataType, operator: Operator) -> bool {
    operator == Operator::Avg && data_type.accumulator() != data_type && data_type != DataType::Bf16
}

/// Gives any rank's share: from a user's schedule, or by building just that of an algorithm.
pub(crate) struct Blueprint<'a> {
    pub(crate) outline: Outline,
    whole: Option<Cow<'a, Schedule>>,
    recipe: Recipe,
    islands: Hosts,
}

impl Blueprint<'_> {
    pub(crate) fn share(&self, rank: Rank) -> Share {
        if let Some(whole) = &self.whole {
            return whole.shares[rank].clone();
        }
        let Recipe { algorithm, collective, channel, codecs, lowering, .. } = self.recipe;
        let share = algorithm.share(&self.outline, &self.islands, rank);
        if let Some(channel) = channel {
            return share.over(channel);
        }
        if codecs == Codecs::default() {
            return share;
        }
        share.coded(rank, |ends, form| {
            let scope = codecs.of_message((algorithm, collective), &self.islands, ends, form)?;
            Some(Coding { codec: scope as u8, wide: lowering.is_wide(form) })
        })
    }
}
