//! Authenticated connections: Unix sockets with no file within a host, and TCP between hosts.

mod contact;
mod dial;
mod door;
mod gate;
mod handshake;
mod interfaces;
mod listener;
mod socket;
mod speeds;
mod wire;

use std::time::Duration;

pub use self::contact::Contact;
pub(crate) use self::dial::{Unreached, dial, dial_locally};
pub(crate) use self::door::Door;
pub(crate) use self::gate::Gate;
pub(crate) use self::gate::Ports;
pub(crate) use self::handshake::WIRE_VERSION;
use self::interfaces::Interfaces;
pub(crate) use self::interfaces::is_own;
pub(crate) use self::socket::{Backlog, Socket, is_hang_up};
use self::speeds::Speeds;
pub(crate) use self::wire::{Frame, GREETING_LIMIT, Wire};

/// What a user can choose about the network.
#[derive(Clone, Debug)]
pub struct Network {
    /// Where to listen.
    pub interfaces: Interfaces,
    /// The ports to listen on.
    pub ports: Ports,
    /// Speeds that replace the system's.
    pub speeds: Speeds,
    /// Ranks that differ in this never share memory.
    pub host_id: String,
    /// How long a rank's process may fail to answer.
    pub liveness: Duration,
}

impl Network {
    /// The name and Mbit/s of each NIC that this rank would use. No speed is 0, and the list is
    /// empty only if the settings fit no NIC, which joining then reports.
    pub fn links(&self) -> Vec<(String, u64)> {
        let speed = |name: &str, reported: u64| {
            let reported = Some(reported).filter(|&megabits| megabits > 0);
            self.speeds.of(name).or(reported).unwrap_or(Speeds::UNKNOWN)
        };
        let nics = self.interfaces.nics().into_iter();
        nics.map(|(name, reported)| (name.clone(), speed(&name, reported))).collect()
    }
}

impl Default for Network {
    fn default() -> Self {
        Self {
            interfaces: Interfaces::default(),
            ports: Ports::ANY,
            speeds: Speeds::default(),
            host_id: String::new(),
            liveness: Duration::from_secs(60),
        }
    }
}
