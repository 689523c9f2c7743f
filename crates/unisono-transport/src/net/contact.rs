//! Where a process listens.

use std::net::{IpAddr, ToSocketAddrs};

use serde::{Deserialize, Serialize};

use crate::port::Nics;

/// A port, and the addresses that may lead to it, the most promising first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    pub(crate) port: u16,
    pub(crate) addresses: Vec<IpAddr>,
    /// What its data can travel over. Only ranks say.
    pub(crate) nics: Nics,
}

impl Contact {
    pub(super) fn new(port: u16, addresses: Vec<IpAddr>) -> Self {
        Self { port, addresses, nics: Nics::default() }
    }

    /// Looks up `host`, which may take a while.
    pub(crate) fn resolve(host: &str, port: u16) -> std::io::Result<Self> {
        let addresses = (host, port).to_socket_addrs()?.map(|address| address.ip()).collect();
        Ok(Self::new(port, addresses))
    }

    /// The same, with `address` first if it is one of them.
    pub(crate) fn preferring(mut self, address: Option<IpAddr>) -> Self {
        self.addresses.sort_by_key(|&other| Some(other) != address);
        self
    }

    /// Writes as many addresses as fit in `room`, of both families in turn, each after its length.
    pub(crate) fn pack(&self, mut room: &mut [u8]) {
        let mut seen = [0, 0];
        let mut turn = |address: &IpAddr| {
            let seen = &mut seen[usize::from(address.is_ipv6())];
            std::mem::replace(seen, *seen + 1)
        };
        let mut addresses: Vec<_> = self.addresses.iter().map(|it| (turn(it), *it)).collect();
        addresses.sort_by_key(|&(turn, _)| turn);
        for (_, address) in addresses {
            let octets = match address {
                IpAddr::V4(address) => address.octets().to_vec(),
                IpAddr::V6(address) => address.octets().to_vec(),
            };
            if let Some(entry) = room.split_off_mut(..=octets.len()) {
                entry[0] = octets.len() as u8;
                entry[1..].copy_from_slice(&octets);
            }
        }
    }

    /// Reads what [`Self::pack`] wrote.
    pub(crate) fn unpack(port: u16, mut packed: &[u8]) -> Option<Self> {
        let mut addresses = Vec::new();
        while let Some(&len @ 1..) = packed.split_off_first() {
            let octets = packed.split_off(..usize::from(len))?;
            let short = <[u8; 4]>::try_from(octets).map(IpAddr::from);
            addresses.push(short.or(<[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()?);
        }
        Some(Self::new(port, addresses))
    }
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_host_with_many_addresses_keeps_some_of_each_family() {
        let short = (1..30).map(|last| IpAddr::from([10, 0, 0, last]));
        let long = (1..5).map(|last| IpAddr::from([0xfd00, 0, 0, 0, 0, 0, 0, last]));
        let mut room = [0; 50];
        Contact::new(7, short.chain(long).collect()).pack(&mut room);
        let kept = Contact::unpack(7, &room).unwrap().addresses;
        let kept: Vec<_> = kept.iter().map(IpAddr::to_string).collect();
        assert_eq!(kept, ["10.0.0.1", "fd00::1", "10.0.0.2", "fd00::2", "10.0.0.3"]);
    }
}
