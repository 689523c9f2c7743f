//! Turning what is known about a machine into ranks, switches and links, assuming the rest.

mod bundles;

use std::collections::{BTreeSet, HashMap};

use unisono_schedule::{Description, Kind, Link, Node, Part, Topology};
use unisono_types::Result;

use crate::machine::{Device, Machine, Parent, Port, Role};
use crate::pci::Pcie;

const INTERCONNECT_GB_PER_S: f64 = 20.0;
const CORE_GB_PER_S: f64 = 10.0;
const PORT_MBIT_PER_S: f64 = 10_000.0;

const CPU_LATENCY_US: f64 = 0.1;
const PCIE_LATENCY_US: f64 = 0.5;
const NVLINK_LATENCY_US: f64 = 0.7;
const NETWORK_LATENCY_US: f64 = 3.0;

struct Graph<'a> {
    machine: &'a Machine,
    /// The rank of each GPU, by its index among the devices.
    ranks: HashMap<usize, usize>,
    links: Vec<Link>,
    parts: Vec<Part>,
    notes: Vec<String>,
}

pub(crate) fn topology(machine: &Machine) -> Result<Topology> {
    let (links, parts, notes) = (Vec::new(), Vec::new(), machine.notes.clone());
    let mut graph = Graph { machine, ranks: number_gpus(machine), links, parts, notes };
    graph.add_numa_nodes();
    let ranks = if graph.ranks.is_empty() { graph.add_cores() } else { graph.ranks.len() };
    (0..machine.devices.len()).for_each(|index| graph.add_device(index));
    machine.ports.iter().for_each(|port| graph.add_port(port));
    graph.add_bundles();
    graph.note("Every latency is assumed.");

    let Graph { links, parts, notes, .. } = graph;
    Topology::new(ranks, links)?.described(Description { name: machine.name.clone(), notes, parts })
}

/// Numbers the GPUs from 0: in the order of their ranks if all have one, and else in PCI order.
fn number_gpus(machine: &Machine) -> HashMap<usize, usize> {
    let all_ranked = machine.gpus().all(|(_, gpu)| gpu.rank.is_some());
    let mut gpus: Vec<_> = machine.gpus().collect();
    gpus.sort_by_key(|&(index, gpu)| {
        let device = &machine.devices[index];
        (gpu.rank.filter(|_| all_ranked), machine.host(device.parent), device.address)
    });
    gpus.into_iter().enumerate().map(|(rank, (index, _))| (index, rank)).collect()
}

impl Graph<'_> {
    fn add_numa_nodes(&mut self) {
        let machine = self.machine;
        let in_use = |&index: &usize| {
            let parents = machine.devices.iter().map(|device| device.parent);
            let mut parents = parents.chain(machine.ports.iter().map(|port| port.parent));
            parents.any(|parent| parent.numa == index)
                || self.ranks.is_empty() && machine.numa[index].cores > 0
        };
        let hosts: BTreeSet<_> = machine.numa.iter().map(|numa| numa.host).collect();
        let in_use: Vec<_> = (0..machine.numa.len()).filter(in_use).collect();
        for host in hosts {
            let shown = |&index: &usize| {
                let numa = &machine.numa[index];
                numa.host == host && (!numa.cpus.is_empty() || in_use.contains(&index))
            };
            let nodes: Vec<_> = (0..machine.numa.len()).filter(shown).collect();
            if !nodes.iter().any(|index| in_use.contains(index)) {
                continue;
            }
            let hub = self.switch(host, "interconnect");
            if nodes.len() > 1 {
                self.part(hub.clone(), None, "between NUMA nodes".into());
                self.note("The speed between NUMA nodes is assumed.");
            }
            for &index in &nodes {
                let node = self.parent(Parent::root(index));
                self.part(node.clone(), Some(Kind::Numa), cpu_list(&machine.numa[index].cpus));
                if nodes.len() > 1 {
                    let link = Link::new(hub.clone(), node, INTERCONNECT_GB_PER_S, CPU_LATENCY_US);
                    self.links.push(Link { assumed: true, ..link });
                }
            }
        }
    }

    /// Makes a rank of each core, and says how many there are.
    fn add_cores(&mut self) -> usize {
        self.note("There is no GPU, so each CPU core is a rank. A core's speed is assumed.");
        let nodes = self.machine.numa.iter().enumerate();
        let cores: Vec<_> = nodes.flat_map(|(index, numa)| vec![index; numa.cores]).collect();
        for (rank, &numa) in cores.iter().enumerate() {
            self.part(rank.into(), Some(Kind::Cpu), "CPU core".into());
            let memory = self.parent(Parent::root(numa));
            let link = Link::new(memory, rank, CORE_GB_PER_S, CPU_LATENCY_US);
            self.links.push(Link { label: "memory".into(), assumed: true, ..link });
        }
        cores.len()
    }

    fn add_device(&mut self, index: usize) {
        let Device { parent, address, identity, uplink, role } = &self.machine.devices[index];
        let (kind, words) = match role {
            Role::Switch => (Kind::Pci, vec![identity.label()]),
            Role::Gpu(gpu) => {
                let model = gpu.model.clone().unwrap_or_else(|| identity.label());
                let model = if model.is_empty() { "GPU" } else { &model };
                (Kind::Gpu, vec![format!("{model} at {address}")])
            }
            Role::Nic(idle) => (Kind::Nic, [&[identity.label()], &idle[..]].concat()),
        };
        self.part(self.device(index), Some(kind), joined(words));
        if !uplink.is_known() {
            self.note(
                "Where a PCIe link's speed or width is not given, a device's is assumed to be as \
                 in PCIe 3.0 x16, and a switch's as in its fastest device.",
            );
        }
        let pcie = self.uplink(index);
        let link =
            Link::new(self.parent(*parent), self.device(index), pcie.gb_per_s(), PCIE_LATENCY_US);
        self.links.push(Link { label: pcie.to_string(), assumed: !uplink.is_known(), ..link });
    }

    fn uplink(&self, index: usize) -> Pcie {
        let devices = &self.machine.devices;
        let below = (index..devices.len()).filter(|&i| devices[i].parent.device == Some(index));
        let fastest =
            below.map(|i| self.uplink(i)).max_by(|a, b| a.gb_per_s().total_cmp(&b.gb_per_s()));
        devices[index].uplink.or(fastest.unwrap_or_default())
    }

    fn add_port(&mut self, port: &Port) {
        let node = self.switch(self.machine.host(port.parent), &format!("port {}", port.name));
        self.part(node.clone(), Some(Kind::Port), joined(port.details.clone()));
        if port.mbit_per_s.is_none() {
            self.note("A port that gives no real speed is assumed to run at 10 Gbit/s.");
        }
        let mbit_per_s = port.mbit_per_s.unwrap_or(PORT_MBIT_PER_S);
        let link = Link::new(self.parent(port.parent), node, mbit_per_s / 8e3, NETWORK_LATENCY_US);
        let label = format!("{} Gbit/s", mbit_per_s / 1e3);
        self.links.push(Link { label, assumed: port.mbit_per_s.is_none(), ..link });
    }

    fn switch(&self, host: usize, name: &str) -> Node {
        let one_host = self.machine.numa.iter().all(|numa| numa.host == 0);
        Node::Switch(if one_host { name.into() } else { format!("host {host} {name}") })
    }

    fn device(&self, index: usize) -> Node {
        let Device { parent, address, role, .. } = &self.machine.devices[index];
        match role {
            Role::Gpu(_) => Node::Rank(self.ranks[&index]),
            Role::Switch => self.switch(self.machine.host(*parent), &format!("pci {address}")),
            Role::Nic(_) => self.switch(self.machine.host(*parent), &format!("nic {address}")),
        }
    }

    fn parent(&self, parent: Parent) -> Node {
        let numa = &self.machine.numa[parent.numa];
        match parent.device {
            Some(index) => self.device(index),
            None => self.switch(numa.host, &format!("numa {}", numa.id)),
        }
    }

    fn part(&mut self, node: Node, kind: Option<Kind>, label: String) {
        self.parts.push(Part { node, kind, label });
    }

    fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.into());
        }
    }
}

fn joined(mut words: Vec<String>) -> String {
    words.retain(|word| !word.is_empty());
    words.join(", ")
}

fn cpu_list(cpus: &[usize]) -> String {
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let runs: Vec<_> = runs.collect();
    match runs.len() {
        0 => String::new(),
        // Some firmware gives the CPUs to the nodes in turn.
        5.. => format!("{} CPUs", cpus.len()),
        _ => format!("CPUs {}", runs.join(",")),
    }
}
