//! The control messages, and what makes one valid.

use serde::{Deserialize, Serialize};
use unisono_types::{Fingerprint, Hosts, Rank};

use super::Line;
use super::agreement::{Proposal, Voter};
use crate::port::Route;
use crate::{CallLog, Plane, Report, Whereabouts};

/// The most bytes in a message on a link.
pub(super) const MESSAGE_LIMIT: usize = 2 << 20;

/// What a connection is for.
#[derive(Serialize, Deserialize)]
pub(super) enum Greeting {
    Link {
        from: Rank,
    },
    /// Its `peer` is the visitor. The answer says whether the connection is wanted.
    Port(Line, Route),
    /// Long, and to be sent back. Another greeting follows.
    Trial(String),
    Errands {
        from: Rank,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    /// A heartbeat, an answer or a farewell.
    Status(Status),
    /// Asks for a status in return, after the proposal has been considered.
    Question(Status, Option<Proposal>),
    /// This rank's process has ended.
    Died(Rank),
    /// Asks where all ranks of the receiver's host are.
    CensusWanted(Plane),
    Census(Vec<Whereabouts>),
}

/// All that a rank has to say of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Status {
    /// Its latest collectives on each plane.
    pub(super) calls: [Vec<Fingerprint>; Plane::ALL.len()],
    pub(super) has_left: bool,
    /// Sent once on each link, and in a farewell.
    pub(super) failure: Option<Report>,
    pub(super) voter: Voter,
    /// The ranks to which it keeps sending the same data.
    pub(super) unacknowledged_by: Vec<Rank>,
}

impl Message {
    /// Whether it names only ranks that exist, so that nothing later needs to check.
    pub(super) fn is_valid(&self, hosts: &Hosts, sender: Rank) -> bool {
        let ranks = hosts.ranks();
        match self {
            Self::Status(status) => status.is_valid(ranks),
            Self::Question(status, proposal) => {
                status.is_valid(ranks) && proposal.as_ref().is_none_or(|it| it.is_valid(ranks))
            }
            Self::Died(rank) => *rank < ranks,
            Self::CensusWanted(_) => true,
            Self::Census(all) => {
                all.len() == hosts.members(hosts.host_of(sender)).len()
                    && all.iter().all(|it| it.wait.is_none_or(|(peer, _)| peer < ranks))
            }
        }
    }
}

impl Status {
    fn is_valid(&self, ranks: usize) -> bool {
        self.calls.iter().all(|calls| calls.len() <= CallLog::LEN)
            && self.failure.as_ref().is_none_or(|it| it.reporter.max(it.culprit) < ranks)
            && self.voter.is_valid(ranks)
            && self.unacknowledged_by.iter().all(|&rank| rank < ranks)
    }
}
