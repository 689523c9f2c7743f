//! Which of this host's addresses to offer to peers.

use std::cmp::Reverse;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use unisono_types::{Error, Result};

use super::Nic;
use crate::port::Nics;
use crate::{PerProcess, lock};

/// Bridges to containers, whose addresses tend to be the same on every host.
const VIRTUAL: &[&str] = &["docker", "br-", "virbr", "cni", "flannel", "lxc", "podman"];
/// Tunnels and their like, which only borrow another interface's link.
const OVERLAYS: &[&str] =
    &["tun", "tap", "wg", "tailscale", "zt", "vxlan", "cali", "cilium", "kube"];

/// A choice of interfaces by name, written as NCCL has it: `eth,ib0`, `=eth1` or `^docker`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interfaces {
    /// Empty for all.
    names: Vec<String>,
    excludes: bool,
    is_exact: bool,
}

struct Interface {
    name: String,
    address: IpAddr,
    prefix: u8,
    megabits: u32,
    /// It may work all the same: the kernel takes up to a second to notice a new link.
    seems_down: bool,
}

impl Interfaces {
    /// The addresses to offer, the fastest first. Loopback only if there is no other.
    pub(crate) fn addresses(&self) -> Result<Vec<IpAddr>> {
        Ok(self.list()?.iter().map(|interface| interface.address).collect())
    }

    /// The speed of the first, in Mbit/s; 0 if it is unknown.
    pub fn megabits(&self) -> u32 {
        self.list().map_or(0, |list| list[0].megabits)
    }

    /// Those that are likely to have a link of their own to other hosts, with their reported speeds.
    pub(super) fn nics(&self) -> Vec<Nic> {
        const MOST_ADDRESSES: usize = 4;
        let mut list = self.list().unwrap_or_default();
        let is_borrowed =
            |name: &str| is_virtual(name) || OVERLAYS.iter().any(|it| name.starts_with(it));
        let is_likely =
            |it: &Interface| !it.seems_down && (self.is_named() || !is_borrowed(&it.name));
        if list.iter().any(is_likely) {
            list.retain(is_likely);
        }
        let (mut nics, link_local) = (Vec::<Nic>::new(), self.link_local());
        for Interface { name: full_name, address, prefix, megabits, .. } in list {
            let name = full_name.split([':', '.']).next().unwrap_or_default();
            match nics.iter_mut().find(|nic| nic.name == name) {
                Some(nic) if nic.addresses.len() == MOST_ADDRESSES => {}
                Some(nic) => nic.addresses.push((address, prefix)),
                None => nics.push(Nic {
                    name: name.into(),
                    megabits: megabits.into(),
                    addresses: vec![(address, prefix)],
                    link_local: link_local.iter().find(|it| it.0 == full_name).map(|it| it.1),
                }),
            }
        }
        nics.truncate(Nics::MOST);
        nics
    }

    /// Their names, with the link-local IPv6 address and the index of each.
    pub(super) fn link_local(&self) -> Vec<(String, (Ipv6Addr, u32))> {
        let describe = |it: if_addrs::Interface| match (it.ip(), it.index) {
            (IpAddr::V6(address), Some(index))
                if it.is_link_local() && self.admits(&[&it.name]) =>
            {
                Some((it.name, (address, index)))
            }
            _ => None,
        };
        if_addrs::get_if_addrs().into_iter().flatten().filter_map(describe).collect()
    }

    /// Whether it allows something that goes by these names.
    pub(crate) fn admits(&self, names: &[&str]) -> bool {
        self.is_any() || names.iter().any(|name| self.place(name).is_some()) != self.excludes
    }

    /// Whether the user has said which to use, rather than which not to.
    pub(crate) fn is_named(&self) -> bool {
        !self.is_any() && !self.excludes
    }

    pub(crate) fn is_any(&self) -> bool {
        self.names.is_empty()
    }

    fn list(&self) -> Result<Vec<Interface>> {
        let all = if_addrs::get_if_addrs();
        let mut all = all.map_err(|cause| Error::system("list the network interfaces", cause))?;
        // A link-local address means nothing without the peer's own name for the link.
        all.retain(|it| !(it.ip().is_ipv6() && it.is_link_local()));
        let describe = |it: &if_addrs::Interface| {
            let speed = std::fs::read_to_string(format!("/sys/class/net/{}/speed", it.name));
            let megabits = speed.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0);
            Interface {
                name: it.name.clone(),
                address: it.ip(),
                prefix: match &it.addr {
                    if_addrs::IfAddr::V4(address) => address.prefixlen,
                    if_addrs::IfAddr::V6(address) => address.prefixlen,
                },
                megabits,
                seems_down: !it.is_oper_up(),
            }
        };
        self.choose(all.iter().map(describe).collect())
    }

    fn choose(&self, all: Vec<Interface>) -> Result<Vec<Interface>> {
        let (mut chosen, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| self.admits(&[&it.name]));
        if chosen.iter().any(|it| !it.address.is_loopback()) {
            chosen.retain(|it| !it.address.is_loopback());
        }
        chosen.sort_by_key(|it| {
            (
                self.place(&it.name),
                is_virtual(&it.name),
                it.seems_down,
                Reverse(it.megabits),
                it.address.is_ipv6(),
            )
        });
        if chosen.is_empty() {
            let known: Vec<_> =
                others.iter().map(|it| format!("{} ({})", it.name, it.address)).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            return Err(Error::invalid_argument(format!(
                "no network interface with an address fits UNISONO_INTERFACE={self}; this host has {known}"
            )));
        }
        Ok(chosen)
    }

    fn place(&self, name: &str) -> Option<usize> {
        let fits = |it: &String| if self.is_exact { name == it } else { name.starts_with(it) };
        self.names.iter().position(fits)
    }
}

impl fmt::Display for Interfaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = |is_set, sign| if is_set { sign } else { "" };
        let names = if self.is_any() { "auto".into() } else { self.names.join(",") };
        write!(f, "{}{}{names}", mark(self.excludes, "^"), mark(self.is_exact, "="))
    }
}

impl FromStr for Interfaces {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let after_caret = text.trim_start_matches('^');
        let list = after_caret.trim_start_matches('=');
        let names: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
        if names.iter().any(|name| name.is_empty() || name.contains([' ', '^', '='])) {
            return Err(Error::invalid_argument(format!(
                "`{text}` is not a list of interfaces, such as eth0,ib or ^docker"
            )));
        }
        Ok(Self { names, excludes: after_caret != text, is_exact: list != after_caret })
    }
}

fn is_virtual(name: &str) -> bool {
    VIRTUAL.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether this host would only reach itself at `address`.
pub(crate) fn is_own(address: IpAddr) -> bool {
    // Listing takes milliseconds on a host with many containers, and every dial asks.
    const FRESH_FOR: Duration = Duration::from_secs(5);
    type Listing = (Instant, Vec<IpAddr>);
    static LISTED: PerProcess<Mutex<Option<Listing>>> = PerProcess::new();
    let list = || if_addrs::get_if_addrs().into_iter().flatten().map(|it| it.ip()).collect();
    let mut listed = lock(LISTED.get());
    listed.take_if(|(when, _)| when.elapsed() > FRESH_FOR);
    let (_, own) = listed.get_or_insert_with(|| (Instant::now(), list()));
    address.is_loopback() || address.is_unspecified() || own.contains(&address)
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;

    fn chosen(interfaces: &Interfaces) -> Result<Vec<String>> {
        let host = [
            ("lo", "127.0.0.1", 0),
            ("docker0", "172.17.0.1", 10_000),
            ("eth1", "10.0.0.1", 1000),
            ("eth2", "10.2.0.1", 400_000),
            ("eth10", "fd00::1", 100_000),
        ];
        let host = host.map(|(name, address, megabits)| Interface {
            name: name.into(),
            address: address.parse().unwrap(),
            prefix: 24,
            megabits,
            seems_down: name == "eth2",
        });
        Ok(interfaces.choose(host.into())?.into_iter().map(|it| it.name).collect())
    }

    #[test]
    fn the_fastest_real_interface_comes_first_unless_the_user_says_otherwise() {
        assert_eq!(chosen(&Interfaces::default()).unwrap(), ["eth10", "eth1", "eth2", "docker0"]);
        for (text, expected) in [
            ("docker, eth", &["docker0", "eth10", "eth1", "eth2"][..]),
            ("=eth1", &["eth1"]),
            ("^eth", &["docker0"]),
            ("^=eth1", &["eth10", "eth2", "docker0"]),
            ("lo", &["lo"]),
        ] {
            assert_eq!(chosen(&text.parse().unwrap()).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn an_interface_with_two_addresses_is_one_link_of_the_stated_speed() {
        let mut network = crate::Network { interfaces: "=lo".parse().unwrap(), ..<_>::default() };
        network.rdma.is_off = true;
        assert_eq!(network.links(), [("lo".into(), 1000)]);
        network.speeds = "lo=25G".parse().unwrap();
        assert_eq!(network.links(), [("lo".into(), 25_000)]);
    }

    #[test]
    fn a_choice_that_fits_nothing_lists_what_there_is() {
        let message = chosen(&"ib".parse().unwrap()).unwrap_err().to_string();
        assert!(message.contains("eth1 (10.0.0.1)"), "{message}");
        assert!("eth0,,ib".parse::<Interfaces>().is_err());
    }
}
