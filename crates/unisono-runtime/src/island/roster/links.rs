//! How fast the ranks reach each other, from what each says of its NICs.

use std::collections::HashMap;

use unisono_schedule::{Link, Topology};
use unisono_types::{Hosts, Rank, Result};

use super::Roster;

impl Roster {
    /// In kbit/s. Ranks that use the same NIC have a share of it each.
    pub(super) fn link_speeds(&self, machines: &Hosts) -> Vec<u64> {
        let mut users = HashMap::<_, u64>::new();
        let links = |rank: Rank| {
            let links = self.0[rank].links.iter();
            links.map(move |(name, megabits)| ((machines.host_of(rank), name), *megabits))
        };
        (0..self.0.len()).flat_map(links).for_each(|(nic, _)| *users.entry(nic).or_default() += 1);
        let share = |(nic, megabits): (_, u64)| megabits.min(u32::MAX.into()) * 1000 / users[&nic];
        (0..self.0.len()).map(|rank| links(rank).map(share).sum()).collect()
    }

    /// The job as far as its ranks know it: a switch in each of the `hosts`, and their NICs on one
    /// more. The speeds within a host are typical ones.
    pub(crate) fn topology(&self, machines: &Hosts, hosts: &Hosts) -> Result<Topology> {
        const UNKNOWN_NIC_GB_PER_S: f64 = 1.25;
        let speeds = self.link_speeds(machines);
        let ports = Hosts::new(
            self.0.iter().enumerate().map(|(rank, it)| (hosts.host_of(rank), &it.links)),
        );
        let mut links = Vec::new();
        for port in 0..ports.count() {
            let kilobits: u64 = ports.members(port).iter().map(|&rank| speeds[rank]).sum();
            let speed = if kilobits == 0 { UNKNOWN_NIC_GB_PER_S } else { kilobits as f64 / 8e6 };
            let name = format!("port {port}");
            links.push(Link::new(&*name, "network", speed, 15.0));
            for &rank in ports.members(port) {
                let within =
                    if self.0[rank].device.is_some() { 100.0 } else { 10.0_f64 }.max(2.0 * speed);
                links.push(Link::new(rank, &*format!("host {}", hosts.host_of(rank)), within, 1.0));
                links.push(Link::new(rank, &*name, speed, 0.0));
            }
        }
        Topology::new(hosts.ranks(), links)
    }
}

#[cfg(test)]
mod tests {
    use super::super::Candidate;
    use super::*;

    #[test]
    fn ranks_share_the_speed_of_a_nic_that_they_share() {
        let with = |name: &str, megabits| Candidate {
            links: vec![(name.into(), megabits)],
            ..Candidate::default()
        };
        let roster = Roster(vec![with("a", 100), with("a", 100), with("b", 100), with("a", 100)]);
        let hosts = Hosts::new("xxxy".chars());
        assert_eq!(roster.islands(&hosts, &hosts).gateways(0), [2, 0, 1, 2]);
    }
}
