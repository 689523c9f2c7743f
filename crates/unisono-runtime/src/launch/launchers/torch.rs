//! `torchrun`, and launchers that set only PyTorch's four variables.

use std::net::IpAddr;
use std::num::NonZeroU16;

use unisono_types::Result;

use super::{Launcher, Meeting, no_meeting};
use crate::launch::environment::{Environment, malformed};

const RUN_ID: &str = "TORCHELASTIC_RUN_ID";
const HOST: &str = "MASTER_ADDR";
const PORT: &str = "MASTER_PORT";

pub(super) const TORCHRUN: Launcher = Launcher {
    name: "by torchrun",
    is_present: |environment| environment.has(RUN_ID),
    // Not the restart count: an agent counts only the failures of its own workers.
    job: &[RUN_ID],
    ..PLAIN
};

pub(super) const PLAIN: Launcher = Launcher {
    name: "with RANK and WORLD_SIZE",
    // Either name alone is too common to mean anything.
    is_present: |environment| environment.has("RANK") && environment.has("WORLD_SIZE"),
    rank: "RANK",
    ranks: "WORLD_SIZE",
    local_rank: "LOCAL_RANK",
    job: &[],
    meeting,
};

fn meeting(environment: &Environment, ranks: usize) -> Result<Meeting> {
    let (Some(host), Some(port_text)) = (environment.text(HOST), environment.text(PORT)) else {
        return Err(no_meeting(&format!("{HOST} and {PORT} are not both set")));
    };
    let bad_port = |expected| malformed(PORT, &port_text, expected);
    let port: NonZeroU16 = port_text.parse().map_err(|_| bad_port("a port from 1 to 65535"))?;
    if host.contains(['/', ' ']) || host.matches(':').count() == 1 {
        return Err(malformed(HOST, &host, "a host's name or address alone"));
    }
    if environment.number("LOCAL_WORLD_SIZE")? == Some(ranks) {
        return Ok(Meeting::OneHost(environment.describe(&[
            HOST,
            PORT,
            "TORCHELASTIC_RESTART_COUNT",
        ])));
    }
    if environment.text("TORCHELASTIC_USE_AGENT_STORE").is_some_and(|value| value == "True") {
        return Ok(Meeting::Store(address(&host, port)));
    }
    // The port itself is left to PyTorch, which the same program may use.
    let next = port.checked_add(1).ok_or_else(|| bad_port("followed by a port for Unisono"))?;
    // On rank 0's host, jobs that are known to have other hosts often call the master `localhost`.
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    let host = if is_loopback && environment.has("LOCAL_WORLD_SIZE") { "0.0.0.0" } else { &host };
    Ok(Meeting::Address(address(host, next)))
}

fn address(host: &str, port: NonZeroU16) -> String {
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
