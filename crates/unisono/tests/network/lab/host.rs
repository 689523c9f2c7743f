//! One host of a lab.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use super::namespaces::Namespaces;

/// Namespaces that stand for a machine, with an empty `/tmp` and `/dev/shm` of its own.
pub(crate) struct Host {
    pub(super) namespaces: Namespaces,
    pub(super) number: usize,
}

impl Host {
    pub(super) fn new(number: usize) -> io::Result<Self> {
        let namespaces = Namespaces::new()?;
        namespaces.shell(
            "mount -n -t tmpfs tmpfs /tmp
             mount -n -t tmpfs tmpfs /dev/shm
             ip link set lo up",
        )?;
        let host = Self { namespaces, number };
        host.rename(&format!("host{number}"))?;
        Ok(host)
    }

    /// With no namespaces of its own, which only a virtual machine's tests can afford.
    pub(crate) fn this_machine(number: usize) -> Self {
        Self { namespaces: Namespaces::current().unwrap(), number }
    }

    pub(crate) fn rename(&self, name: &str) -> io::Result<()> {
        self.namespaces.shell(&format!("hostname {name}")).map(drop)
    }

    /// Its address on `eth0`.
    pub(crate) fn address(&self) -> Ipv4Addr {
        self.address_in(super::SUBNET)
    }

    /// Its address in `10.subnet.0.0/24`.
    pub(crate) fn address_in(&self, subnet: u8) -> Ipv4Addr {
        Ipv4Addr::new(10, subnet, 0, self.number as u8 + 1)
    }

    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        self.namespaces.shell(script).unwrap()
    }

    /// Slows down what it sends on `eth0`, to a rate such as `2mbit`.
    pub(crate) fn throttle(&self, rate: &str) {
        self.throttle_on("eth0", rate);
    }

    pub(crate) fn throttle_on(&self, interface: &str, rate: &str) {
        self.shell(&format!(
            "tc qdisc replace dev {interface} root tbf rate {rate} burst 16kb limit 1mb"
        ));
    }

    /// What it sends on each of `interfaces` during `work`.
    pub(crate) fn bytes_during<const N: usize>(
        &self,
        interfaces: [&str; N],
        work: impl FnOnce(),
    ) -> [usize; N] {
        let before = interfaces.map(|it| self.bytes_sent(it));
        work();
        std::array::from_fn(|index| self.bytes_sent(interfaces[index]) - before[index])
    }

    pub(crate) fn bytes_sent(&self, interface: &str) -> usize {
        let link = self.shell(&format!("ip -json -statistics link show {interface}"));
        let link: serde_json::Value = serde_json::from_str(&link).unwrap();
        link[0]["stats64"]["tx"]["bytes"].as_u64().unwrap() as usize
    }

    /// The addresses, as `ss` writes them, and the ports at which something listens for TCP.
    pub(crate) fn listeners(&self) -> Vec<(String, u16)> {
        let parse = |line: &str| {
            let (address, port) = line.split_whitespace().nth(3)?.rsplit_once(':')?;
            Some((address.to_owned(), port.parse().ok()?))
        };
        self.shell("ss -Hn --tcp --listening").lines().map(|line| parse(line).unwrap()).collect()
    }

    /// How many TCP connections it has with `other`.
    pub(crate) fn connections_with(&self, other: &Self) -> usize {
        let script = format!("ss -Hn --tcp state established dst {}", other.address());
        self.shell(&script).lines().count()
    }

    pub(crate) fn connect_to(&self, other: &Self, port: u16) -> TcpStream {
        let address = SocketAddr::from((other.address(), port));
        let connect = || TcpStream::connect_timeout(&address, Duration::from_secs(5));
        self.namespaces.in_network(connect).unwrap()
    }

    /// Its processes, files and open sockets. A closed connection, on which the kernel may still
    /// be saying goodbye, has no inode.
    pub(super) fn contents(&self) -> Vec<String> {
        let mut contents = self.namespaces.processes();
        let rest =
            self.shell("find /tmp /dev/shm -mindepth 1; ss -Hna --extended --tcp --udp --unix");
        contents.extend(rest.lines().filter(|line| !line.contains(" ino:0 ")).map(String::from));
        contents
    }
}
