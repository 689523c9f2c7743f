//! Which RDMA ports to use, and at which of their addresses.

use std::fmt;
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};
use unisono_observe::log;
use unisono_types::{Error, Result};

use super::GpuAccess;
use super::device::Device;
use super::verbs::{LINK_LAYER_ETHERNET, PORT_ACTIVE, PortAttributes, QPF_GRH_REQUIRED};
use crate::net::{Interfaces, Speeds};
use crate::port::Nics;

const NO_ADDRESS: &str = "has no address";

/// What a user can choose about RDMA.
#[derive(Clone, Debug, Default)]
pub struct Rdma {
    /// It is not used at all.
    pub is_off: bool,
    /// By the names of devices, or of ports such as `mlx5_0:2`.
    pub devices: Interfaces,
    /// The place in every port's table of addresses.
    pub gid: Option<u8>,
    /// What the network's lossless queue is marked by.
    pub traffic_class: u8,
    /// Whether NICs read and write GPU memory.
    pub gpu: GpuAccess,
}

impl Rdma {
    /// Whoever names devices does not want TCP in their place.
    pub(crate) fn is_demanded(&self) -> bool {
        !self.is_off && self.devices.is_named()
    }
}

/// An active port.
pub(crate) struct Nic {
    /// The device's, with the port's number unless that is 1.
    pub(crate) name: String,
    pub(crate) address: Address,
    pub(super) device: &'static Device,
    pub(super) port: u8,
    pub(super) gid_index: u8,
    pub(super) traffic_class: u8,
}

/// What peers need to know of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(super) gid: Ipv6Addr,
    /// `None` on Ethernet.
    pub(super) lid: Option<u16>,
    /// Packets must carry the GID: on Ethernet, and where virtual InfiniBand ports share a LID.
    needs_gid: bool,
    pub(super) mtu: u32,
    pub(crate) megabits: u64,
}

impl Address {
    /// The likelier they are on one rail, the higher. `None` if they cannot talk.
    pub(crate) fn affinity(&self, other: &Self) -> Option<u32> {
        let common = (self.gid.to_bits() ^ other.gid.to_bits()).leading_zeros();
        let [own, theirs] = [self, other].map(|it| it.gid.to_ipv4_mapped().is_some());
        match (self.lid, other.lid) {
            (Some(_), Some(_)) => (common >= 64).then_some(128),
            // The bits that number the hosts of a subnet say nothing.
            (None, None) if own == theirs => Some(common.min(if own { 120 } else { 64 })),
            _ => None,
        }
    }

    /// Whether packets between the two need a global routing header.
    pub(super) fn is_global(&self, other: &Self) -> bool {
        self.needs_gid || other.needs_gid
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lid {
            Some(lid) => write!(f, "LID {lid}"),
            None => write!(f, "{}", self.gid.to_canonical()),
        }
    }
}

/// The ports that the settings allow, the fastest first. Having none is an error only if they are
/// demanded, or if the chosen address is what they lack.
pub(crate) fn nics(settings: &Rdma, speeds: &Speeds) -> Result<Vec<Nic>> {
    if settings.is_off {
        return Ok(Vec::new());
    }
    let devices = Device::all();
    let (mut nics, mut passed_over) = (Vec::new(), Vec::new());
    for device in devices.unwrap_or_default() {
        for (port, attributes) in (1..=u8::MAX).map_while(|port| Some((port, device.port(port)?))) {
            match Nic::new(device, port, &attributes, settings, speeds) {
                Ok(nic) => nics.push(nic),
                Err(why) => passed_over.push(format!("{}:{port} {why}", device.name)),
            }
        }
    }
    nics.sort_by_key(|nic| std::cmp::Reverse(nic.address.megabits));
    nics.truncate(Nics::MOST);
    let why = devices.map_or_else(String::from, |_| passed_over.join(", "));
    let unmet = match settings.gid.filter(|_| why.contains(NO_ADDRESS)) {
        Some(index) => Some(format!("UNISONO_RDMA_GID={index}")),
        None => settings.is_demanded().then(|| format!("UNISONO_RDMA={}", settings.devices)),
    };
    if let Some(setting) = unmet.filter(|_| nics.is_empty()) {
        return Err(Error::unsupported(format!("no RDMA port fits {setting}: {why}")));
    }
    if !why.is_empty() {
        log!(Net, Debug, "RDMA: {why}");
    }
    Ok(nics)
}

impl Nic {
    fn new(
        device: &'static Device,
        port: u8,
        attributes: &PortAttributes,
        settings: &Rdma,
        speeds: &Speeds,
    ) -> std::result::Result<Self, &'static str> {
        let full_name = format!("{}:{port}", device.name);
        if !settings.devices.admits(&[&device.name, &full_name]) {
            return Err("is not chosen");
        }
        // Any other kind, such as iWARP or EFA, has no reliable connections that we could set up.
        if !device.attribute("node_type").starts_with("1:") {
            return Err("is neither InfiniBand nor RoCE");
        }
        if attributes.state != PORT_ACTIVE {
            return Err("is down");
        }
        let is_ethernet = u32::from(attributes.link_layer) == LINK_LAYER_ETHERNET;
        let entry = |index| Some((index, Ipv6Addr::from_bits(device.gid(port, index)?)));
        let found = match settings.gid {
            Some(index) => entry(index),
            None if !is_ethernet => entry(0),
            None => {
                let kind =
                    |index| device.attribute(&format!("ports/{port}/gid_attrs/types/{index}"));
                let table = (0..=u8::MAX).take(attributes.gid_tbl_len as usize).filter_map(entry);
                table.min_by_key(|&(index, gid)| demerits(gid, &kind(index)))
            }
        };
        let (gid_index, gid) = found.ok_or(NO_ADDRESS)?;
        // It reads like `100 Gb/sec (4X EDR)`.
        let rate = device.attribute(&format!("ports/{port}/rate"));
        let gigabits = rate.split(' ').next().and_then(|it| it.parse::<f64>().ok()).unwrap_or(0.);
        let name = if port == 1 { device.name.clone() } else { full_name.clone() };
        let stated = speeds.of(&full_name);
        let address = Address {
            gid,
            lid: (!is_ethernet).then_some(attributes.lid),
            needs_gid: needs_gid(attributes),
            mtu: attributes.active_mtu,
            megabits: stated.unwrap_or(speeds.settle(&name, (gigabits * 1e3) as u64)),
        };
        Ok(Self { name, address, device, port, gid_index, traffic_class: settings.traffic_class })
    }
}

fn needs_gid(port: &PortAttributes) -> bool {
    u32::from(port.link_layer) == LINK_LAYER_ETHERNET
        || u32::from(port.flags) & QPF_GRH_REQUIRED != 0
}

/// RoCE v2 passes routers, and so do all but link-local addresses. IPv4 is what gets configured.
fn demerits(gid: Ipv6Addr, kind: &str) -> [bool; 3] {
    let ipv4 = gid.to_ipv4_mapped();
    let is_link_local = gid.is_unicast_link_local() || ipv4.is_some_and(|it| it.is_link_local());
    [!kind.contains("v2"), is_link_local, ipv4.is_none()]
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;
    use crate::rdma::verbs::blank;

    fn port(gid: &str, lid: Option<u16>) -> Address {
        Address { gid: gid.parse().unwrap(), lid, needs_gid: lid.is_none(), mtu: 3, megabits: 1 }
    }

    #[test]
    fn packets_carry_the_gid_if_either_port_needs_it() {
        let [plain, virtual_function, roce] =
            [(1, 0), (1, 1), (2, 0)].map(|(link_layer, flags)| {
                let attributes = PortAttributes { link_layer, flags, ..blank!(PortAttributes) };
                Address { needs_gid: needs_gid(&attributes), ..port("fe80::1", Some(1)) }
            });
        assert!(!plain.is_global(&plain) && roce.is_global(&roce));
        assert!(plain.is_global(&virtual_function) && virtual_function.is_global(&plain));
    }

    #[test]
    fn a_routable_ipv4_address_of_roce_v2_is_preferred() {
        let best_first = [
            ("::ffff:10.0.0.1", "RoCE v2"),
            ("fd00::1", "RoCE v2"),
            ("fe80::1", "RoCE v2"),
            ("::ffff:10.0.0.1", "IB/RoCE v1"),
        ];
        let demerits = best_first.map(|(gid, kind)| demerits(gid.parse().unwrap(), kind));
        assert!(demerits.is_sorted_by(|a, b| a < b), "{demerits:?}");
    }

    #[test]
    fn ports_are_paired_only_within_one_kind_of_network() {
        let (roce, infiniband) = (port("::ffff:10.1.0.1", None), port("fe80::1", Some(1)));
        let [near, far] = ["::ffff:10.1.0.9", "::ffff:10.2.0.1"].map(|gid| port(gid, None));
        assert!(roce.affinity(&near) > roce.affinity(&far) && roce.affinity(&far).is_some());
        assert!(infiniband.affinity(&port("fe80::2", Some(2))).is_some());
        assert_eq!(infiniband.affinity(&port("fec0::2", Some(2))), None);
        assert_eq!(roce.affinity(&infiniband), None);
        assert_eq!(roce.affinity(&port("fd00::1", None)), None);
    }
}
