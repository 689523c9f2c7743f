//! Hosts, the switch between them, and the jobs that run there.

mod host;
mod job;
mod namespaces;
mod outcomes;
mod process;

use std::io::{self, Write};
use std::time::Duration;
use std::{env, thread};

pub(crate) use host::Host;
pub(crate) use job::{Job, Team};
use namespaces::Namespaces;
pub(crate) use outcomes::Outcomes;
pub(crate) use process::{Process, Settings};
use unisono_stand_ins::skip;

use crate::rank::now;

/// How long a test waits for anything before it calls that a hang.
fn patience() -> Duration {
    Duration::from_secs(if is_emulated() { 180 } else { 30 })
}

/// Whether this is the virtual machine of the RDMA tests.
pub(crate) fn is_emulated() -> bool {
    env::var_os("LAB_HAS_RDMA").is_some()
}

/// The subnet of `eth0`.
const SUBNET: u8 = 100;

pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// Four ranks, by their hosts: on shared memory alone, on TCP alone, and on both.
pub(crate) const LAYOUTS: [&[usize]; 3] = [&[0, 0, 0, 0], &[0, 1, 2, 3], &[0, 0, 1, 1]];

/// Hosts whose `eth0` are joined by a bridge. No route leads out of it.
pub(crate) struct Lab {
    pub(crate) hosts: Vec<Host>,
    switch: Namespaces,
}

impl Lab {
    /// `None` if this machine cannot have one, in which case the test has nothing to do.
    pub(crate) fn new(hosts: usize) -> Option<Self> {
        let switch = match Self::new_switch() {
            Ok(switch) => switch,
            Err(cause) => {
                skip(format_args!("it needs root, iproute2 and nftables ({cause})"));
                return None;
            }
        };
        let hosts = (0..hosts).map(|number| Host::new(number).unwrap()).collect();
        let lab = Self { hosts, switch };
        lab.add_network("eth0", SUBNET);
        Some(lab)
    }

    fn new_switch() -> io::Result<Namespaces> {
        let switch = Namespaces::new()?;
        switch.shell("ip -Version; ss --version; tc -Version; nft 'add table bridge lab'")?;
        Ok(switch)
    }

    /// Gives every host an interface in `10.subnet.0.0/24`, on a bridge of their own. Hosts list
    /// their interfaces in the order of the subnets.
    pub(crate) fn add_network(&self, interface: &str, subnet: u8) {
        self.switch
            .shell(&format!("ip link add {interface} up type bridge mcast_snooping 0"))
            .unwrap();
        self.add_interface(interface, subnet, interface);
    }

    /// The same, on the bridge of an earlier `network`.
    pub(crate) fn add_interface(&self, interface: &str, subnet: u8, network: &str) {
        let mut script = String::new();
        for host in &self.hosts {
            // With no address of its own making, an idle interface sends nothing.
            host.shell(&format!(
                "ip link add {interface} index {subnet} type veth peer {interface}-{} netns {}
                 ip link set {interface} addrgenmode none
                 ip address add {}/24 dev {interface}
                 ip link set {interface} up",
                host.number,
                self.switch.network_path(),
                host.address_in(subnet),
            ));
            script += &format!("ip link set {interface}-{} master {network} up\n", host.number);
        }
        self.switch.shell(&script).unwrap();
        // The kernel tells a bridge of a new carrier at its leisure.
        eventually("the bridge forwards", || {
            let ports = self.switch.shell("bridge link show").unwrap();
            ports.lines().all(|port| port.contains("state forwarding"))
        });
        let is_up =
            |host: &Host| host.shell(&format!("ip link show {interface}")).contains("state UP");
        eventually("the hosts see the carrier", || self.hosts.iter().all(is_up));
    }

    /// Has the switch silently drop what is longer than `bytes` on `interface`.
    pub(crate) fn limit_packets(&self, interface: &str, bytes: usize) {
        let rule = format!(
            "add rule bridge lab cuts iifname \"{interface}-*\" meta length > {bytes} drop"
        );
        self.filter(&rule);
    }

    /// Silently drops what `interface` carries between two sets of hosts, and returns when that
    /// began. ARP still passes, or the kernel would soon report the hosts as unreachable.
    pub(crate) fn cut(&self, interface: &str, these: &[usize], those: &[usize]) -> Duration {
        let ports = |hosts: &[usize]| {
            let names: Vec<_> = hosts.iter().map(|it| format!("\"{interface}-{it}\"")).collect();
            format!("{{ {} }}", names.join(", "))
        };
        let rule = |from, to| {
            let (from, to) = (ports(from), ports(to));
            format!("add rule bridge lab cuts iifname {from} oifname {to} ether type != arp drop")
        };
        self.filter(&format!("{}; {}", rule(these, those), rule(those, these)));
        now()
    }

    fn filter(&self, rules: &str) {
        // On some kernels, a chain that is older than a bridge sees none of its traffic.
        let chain = "add chain bridge lab cuts { type filter hook forward priority 0; }";
        self.switch.shell(&format!("nft '{chain}; {rules}'")).unwrap();
    }

    /// Cuts `hosts` off from all others.
    pub(crate) fn isolate(&self, hosts: &[usize]) -> Duration {
        let others: Vec<_> = (0..self.hosts.len()).filter(|it| !hosts.contains(it)).collect();
        self.cut("eth0", hosts, &others)
    }

    /// Undoes all cuts.
    pub(crate) fn heal(&self) {
        self.switch.shell("nft flush table bridge lab").unwrap();
    }

    /// Starts a process on each host of `layout`. They have not joined yet.
    pub(crate) fn spawn(&self, layout: &[usize], settings: Settings) -> Job {
        layout.iter().map(|&host| Process::spawn(&self.hosts[host], settings)).collect()
    }

    /// Starts a job whose ranks have joined.
    #[track_caller]
    pub(crate) fn start(&self, layout: &[usize], settings: Settings) -> Job {
        let job = self.spawn(layout, settings);
        job.all().connect();
        job
    }

    /// Checks that no host has a process, a temporary file or a socket.
    #[track_caller]
    pub(crate) fn expect_empty(&self) {
        let contents = || self.hosts.iter().flat_map(Host::contents).collect::<Vec<_>>();
        assert!(wait_until(|| contents().is_empty()), "left behind: {:#?}", contents());
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(wait_until(condition), "waited {:?} in vain until {what}", patience());
}

fn wait_until(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = now() + patience();
    while !condition() {
        if now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}

/// Prints past the test runner, which hides what passing tests print.
pub(crate) fn say(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

#[test]
fn a_cut_swallows_packets_until_it_is_healed() {
    let Some(lab) = Lab::new(2) else { return };
    lab.add_network("eno0", 50);
    for (interface, subnet) in [("eth0", SUBNET), ("eno0", 50)] {
        let closed_port = (lab.hosts[1].address_in(subnet), 9).into();
        let knock = || std::net::TcpStream::connect_timeout(&closed_port, SECOND / 2);
        let answer = || lab.hosts[0].namespaces.in_network(knock).unwrap_err().kind();
        lab.cut(interface, &[0], &[1]);
        assert_eq!(answer(), io::ErrorKind::TimedOut);
        lab.heal();
        assert_eq!(answer(), io::ErrorKind::ConnectionRefused);
    }
}
