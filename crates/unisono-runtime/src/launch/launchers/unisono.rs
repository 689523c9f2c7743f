//! `unisono run`, and whatever else sets Unisono's own variables.

use unisono_types::Result;

use super::{Launcher, Meeting, no_meeting};
use crate::launch::environment::Environment;
use crate::launch::{ID, LOCAL_RANK, RANK, RANKS};

pub(super) const LAUNCHER: Launcher = Launcher {
    name: "with UNISONO_RANK and UNISONO_RANKS",
    is_present: |environment| environment.has(RANK) || environment.has(RANKS),
    rank: RANK,
    ranks: RANKS,
    local_rank: LOCAL_RANK,
    job: &[],
    meeting,
};

fn meeting(environment: &Environment, _: usize) -> Result<Meeting> {
    environment.id()?.map(Meeting::Id).ok_or_else(|| no_meeting(&format!("{ID} is not set")))
}
