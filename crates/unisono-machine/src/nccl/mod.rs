//! Importing NCCL's topology XML: its own dumps, and the partial files that cloud vendors give it.

mod element;
mod gpu;

use std::collections::HashMap;

use element::Element;
use unisono_schedule::Topology;
use unisono_types::Result;

use crate::graph;
use crate::machine::{Device, Machine, Numa, Parent, Port, Role};
use crate::pci::{Address, Identity, Pcie};

pub(crate) fn topology(text: &str, file: &str, name: &str) -> Result<Topology> {
    let document = element::parse(text, file)?;
    let system = Element { file, node: document.root_element() };
    if system.name() != "system" {
        let found = system.name();
        return Err(system.refuse(format!("an NCCL topology starts with <system>, not <{found}>")));
    }
    let mut import = Import::default();
    import.machine.name = name.into();
    for child in system.children() {
        match child.name() {
            "cpu" => import.cpu(child)?,
            _ => import.pass_over(child, system)?,
        }
    }
    if import.machine.gpus().next().is_none() {
        return Err(system.refuse(
            "no <pci> has a GPU's class or a <gpu>, so there are no ranks; detect the topology on \
             that machine, or import a dump of NCCL's",
        ));
    }
    graph::topology(&import.finish()).map_err(|error| system.refuse(error))
}

#[derive(Default)]
struct Import<'a> {
    machine: Machine,
    hosts: Vec<&'a str>,
    /// The element that has each address of each host.
    places: HashMap<(usize, Address), Element<'a>>,
    /// The element that has each rank.
    ranks: HashMap<usize, Element<'a>>,
    unclassified: Vec<String>,
    unknown: Vec<String>,
    divided: Vec<String>,
}

impl<'a> Import<'a> {
    fn cpu(&mut self, cpu: Element<'a>) -> Result<()> {
        let hash = cpu.text("host_hash").or(self.hosts.first().copied()).unwrap_or_default();
        let host = self.hosts.iter().position(|&known| known == hash).unwrap_or_else(|| {
            self.hosts.push(hash);
            self.hosts.len() - 1
        });
        let nodes = &mut self.machine.numa;
        let id = cpu.integer("numaid")?.unwrap_or(nodes.len() as i64);
        if nodes.iter().any(|numa| (numa.host, numa.id) == (host, id)) {
            return Err(cpu.refuse(format_args!("an earlier <cpu> has `numaid` {id} too")));
        }
        let cpus = cpu.parsed("affinity", "a hexadecimal mask", cpus_in_mask)?.unwrap_or_default();
        nodes.push(Numa { host, id, cpus, cores: 0 });
        let parent = Parent::root(nodes.len() - 1);
        for child in cpu.children() {
            match child.name() {
                "pci" => self.pci(child, parent)?,
                "nic" => self.nic(child, parent)?,
                _ => self.pass_over(child, cpu)?,
            }
        }
        Ok(())
    }

    fn pci(&mut self, pci: Element<'a>, parent: Parent) -> Result<()> {
        let address = pci.required("busid", Element::address)?;
        if let Some(first) = self.places.insert((self.machine.host(parent), address), pci) {
            return Err(pci.refuse(format_args!("line {} has `busid` {address} too", first.line())));
        }
        let [class, vendor, device] = ["class", "vendor", "device"].map(|key| pci.code(key));
        let identity = Identity { class: class?, vendor: vendor?, device: device? };
        let role = if pci.has("gpu") || identity.is_accelerator() {
            Role::Gpu(self.gpu(pci, address)?)
        } else if pci.has("nic") || identity.is_nic() {
            Role::Nic(Vec::new())
        } else if pci.has("pci") || identity.is_bridge() {
            Role::Switch
        } else {
            self.unclassified.push(address.to_string());
            return Ok(());
        };
        let holds = match role {
            Role::Gpu(_) => "gpu",
            Role::Nic(_) => "nic",
            Role::Switch => "pci",
        };
        let uplink = uplink(pci)?;
        let uplink = if identity.is_emulated_bridge() { Pcie::default() } else { uplink };
        let this = self.machine.add(Device { parent, address, identity, uplink, role });
        for child in pci.children() {
            match child.name() {
                name if name != holds => self.pass_over(child, pci)?,
                "pci" => self.pci(child, this)?,
                "nic" => self.nic(child, this)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn nic(&mut self, nic: Element, parent: Parent) -> Result<()> {
        for net in nic.children() {
            if net.name() != "net" {
                self.pass_over(net, nic)?;
                continue;
            }
            let machine = &mut self.machine;
            let unnamed = || format!("net{}", machine.ports.len());
            let mut name = net.text("name").map_or_else(unnamed, String::from);
            if let Some(port @ 2..) = net.integer::<i64>("port")? {
                name += &format!(":{port}");
            }
            // NCCL writes -1 where the driver does not know.
            let speed = net.integer::<i64>("speed")?.filter(|&speed| speed > 0);
            let mbit_per_s = speed.map(|speed| speed as f64);
            // It lists an interface that is not on PCI under every CPU.
            let host = machine.host(parent);
            if !machine.ports.iter().any(|it| it.name == name && machine.host(it.parent) == host) {
                machine.ports.push(Port { parent, name, details: Vec::new(), mbit_per_s });
            }
        }
        Ok(())
    }

    /// Refuses an element that is out of place, and notes one that a later NCCL may have added.
    fn pass_over(&mut self, element: Element, within: Element) -> Result<()> {
        let (name, within) = (element.name(), within.name());
        if ["system", "cpu", "pci", "gpu", "nvlink", "c2c", "nic", "net"].contains(&name) {
            return Err(element.refuse(format_args!("<{name}> cannot be inside this <{within}>")));
        }
        if !self.unknown.iter().any(|known| known.starts_with(&format!("<{name}>"))) {
            self.unknown.push(format!("<{name}> (first on line {})", element.line()));
        }
        Ok(())
    }

    fn finish(self) -> Machine {
        let mut machine = self.machine;
        machine.note_of("Elements left out, as they are not understood", &self.unknown);
        machine
            .note_of("Left out, as they are not marked as GPU, NIC or switch", &self.unclassified);
        machine.note_of("GPUs that have several ranks in the file, but one here", &self.divided);
        let gpus = machine.gpus().count();
        if self.ranks.keys().any(|&rank| rank >= gpus) {
            machine.notes.push("The file's ranks are numbered anew from 0.".into());
        }
        if gpus > 1 && machine.gpus().all(|(_, gpu)| gpu.bundles.is_empty()) {
            let note = "The file lists no NVLinks, so only PCIe joins the GPUs. If the machine has \
                        some, detect its topology there or import a dump of NCCL's.";
            machine.notes.push(note.into());
        }
        let has_nic = machine.devices.iter().any(|device| matches!(device.role, Role::Nic(_)));
        if has_nic && machine.ports.is_empty() {
            machine.notes.push("The file does not give the NICs' ports and their speeds.".into());
        }
        machine
    }
}

fn uplink(pci: Element) -> Result<Pcie> {
    let generation = pci.parsed("link_speed", "a PCIe speed such as 16 GT/s", |speed| {
        // The kernel's word for a link that it cannot see.
        if speed.starts_with("Unknown") { Some(0) } else { Pcie::generation_of(speed) }
    })?;
    // 0 and 255 stand for a width that is not known.
    let lanes = pci.parsed("link_width", "a number of lanes up to 32", |width| {
        width.parse().ok().filter(|lanes| matches!(lanes, 0..=32 | 255))
    })?;
    Ok(Pcie::new(generation, lanes))
}

/// The CPUs in a mask such as `000000ff,ffff0000`.
fn cpus_in_mask(mask: &str) -> Option<Vec<usize>> {
    let digits = mask.chars().rev().filter(|&c| c != ',').map(|c| c.to_digit(16));
    let digits: Vec<_> = digits.collect::<Option<_>>()?;
    Some((0..digits.len() * 4).filter(|cpu| digits[cpu / 4] >> (cpu % 4) & 1 == 1).collect())
}
