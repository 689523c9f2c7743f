//! Open MPI's `mpirun`, versions 4 and 5.

use unisono_types::Result;

use super::{Launcher, Meeting, no_meeting};
use crate::launch::environment::Environment;

const RANK: &str = "OMPI_COMM_WORLD_RANK";
const NAMESPACE: &str = "PMIX_NAMESPACE";

pub(super) const LAUNCHER: Launcher = Launcher {
    name: "by Open MPI's mpirun",
    is_present: |environment| environment.has(RANK),
    rank: RANK,
    ranks: "OMPI_COMM_WORLD_SIZE",
    local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
    // The second is a random key, which only version 4 makes.
    job: &[NAMESPACE, "OMPI_MCA_orte_precondition_transports"],
    meeting,
};

fn meeting(environment: &Environment, ranks: usize) -> Result<Meeting> {
    if environment.number("OMPI_COMM_WORLD_LOCAL_SIZE")? != Some(ranks) {
        return Err(no_meeting("the ranks are on several hosts, and mpirun gives no address"));
    }
    if !environment.has(NAMESPACE) {
        return Err(no_meeting(&format!("{NAMESPACE} is not set, so the job has no name")));
    }
    // Names come from process ids, which containers repeat. The port of mpirun's server differs.
    Ok(Meeting::OneHost(environment.describe(&["PMIX_SERVER_URI2"])))
}
