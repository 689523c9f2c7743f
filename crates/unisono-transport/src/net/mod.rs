//! Authenticated connections: Unix sockets with no file within a host, and TCP between hosts.

mod backlog;
mod contact;
mod dial;
mod door;
mod gate;
mod handshake;
mod interfaces;
mod listener;
mod paths;
mod socket;
mod speeds;
mod wire;

use std::time::Duration;

pub(crate) use self::backlog::Backlog;
pub use self::contact::Contact;
pub(crate) use self::dial::{Unreached, dial, dial_along, dial_locally};
pub(crate) use self::door::Door;
pub(crate) use self::gate::Gate;
pub(crate) use self::gate::Ports;
pub(crate) use self::handshake::WIRE_VERSION;
pub(crate) use self::interfaces::{Interfaces, is_own};
pub(crate) use self::listener::hindrance_within;
pub(crate) use self::paths::{Nic, Path, tcp_paths};
pub(crate) use self::socket::{Socket, is_hang_up};
pub(crate) use self::speeds::Speeds;
pub(crate) use self::wire::{Frame, GREETING_LIMIT, Wire};
use crate::plugin::Plugin;
use crate::rdma::{self, Rdma};

/// What a user can choose about the network.
#[derive(Clone, Debug)]
pub struct Network {
    /// Where to listen.
    pub interfaces: Interfaces,
    /// The ports to listen on.
    pub ports: Ports,
    /// Speeds that replace the system's.
    pub speeds: Speeds,
    /// Which RDMA ports to use, and how.
    pub rdma: Rdma,
    /// A network plugin of NCCL's: its file, or the name in `libnccl-net-NAME.so`.
    pub plugin: Option<String>,
    /// Ranks that differ in this never share memory.
    pub host_id: String,
    /// How long a rank's process may fail to answer.
    pub liveness: Duration,
}

impl Network {
    /// The name and Mbit/s of each NIC that this rank would use: its plugin's, or else its RDMA
    /// ports, or else its interfaces. No speed is 0. Settings that fit nothing are left for joining
    /// to report, so the list can then be empty.
    pub fn links(&self) -> Vec<(String, u64)> {
        if let Some(plugin) = self.plugin.as_deref().and_then(|name| Plugin::load(name).ok()) {
            return plugin.links(&self.speeds);
        }
        match rdma::nics(&self.rdma, &self.speeds).unwrap_or_default() {
            ports if ports.is_empty() => {
                self.tcp_nics().into_iter().map(|nic| (nic.name, nic.megabits)).collect()
            }
            ports => ports.into_iter().map(|port| (port.name, port.address.megabits)).collect(),
        }
    }

    pub(crate) fn tcp_nics(&self) -> Vec<Nic> {
        let mut nics = self.interfaces.nics();
        nics.iter_mut().for_each(|it| it.megabits = self.speeds.settle(&it.name, it.megabits));
        nics
    }
}

impl Default for Network {
    fn default() -> Self {
        Self {
            interfaces: Interfaces::default(),
            ports: Ports::ANY,
            speeds: Speeds::default(),
            rdma: Rdma::default(),
            plugin: None,
            host_id: String::new(),
            liveness: Duration::from_secs(60),
        }
    }
}
