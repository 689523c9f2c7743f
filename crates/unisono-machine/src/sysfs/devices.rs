//! Accelerators and network cards on the PCI buses, and the switches above them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{entries, number, read};
use crate::machine::{Device, Gpu, Machine, Parent, Role};
use crate::pci::{AMD_GRAPHICS, Address, INTEL, Identity, NVIDIA, Pcie, hexadecimal};

const AMD_PROCESSORS: u32 = 0x1022;

/// Each network function's folder, and the card that it is part of.
pub(super) type Cards = HashMap<PathBuf, Parent>;

pub(super) fn scan(root: &Path, machine: &mut Machine) -> Cards {
    let functions = entries(&root.join("bus/pci/devices")).into_iter();
    let mut functions: Vec<_> =
        functions.filter_map(|(name, folder)| Some((Address::parse(&name)?, folder))).collect();
    functions.sort();
    if functions.is_empty() {
        machine.notes.push("sysfs shows no PCI devices.".into());
    }
    let (mut cards, mut unreadable, mut homeless) = (Cards::new(), Vec::new(), Vec::new());
    for (address, folder) in &functions {
        let identity = identity(folder);
        let role = if identity.is_nic() {
            Role::Nic(Vec::new())
        } else if identity.is_accelerator() && !is_integrated(*address, identity, folder) {
            Role::Gpu(Gpu::default())
        } else {
            unreadable.extend(identity.class.is_none().then(|| address.to_string()));
            continue;
        };
        // A virtual function uses the link and the cable of its physical one.
        if folder.join("physfn").exists() && identity.is_nic() {
            continue;
        }
        let id = number(folder, "numa_node");
        let numa = machine.numa.iter().position(|numa| Some(numa.id) == id);
        homeless.extend((numa.is_none() && machine.numa.len() > 1).then(|| address.to_string()));
        let parent = switch_above(folder, numa.unwrap_or(0), machine);
        let uplink = uplink(folder);
        let added = machine.add(Device { parent, address: *address, identity, uplink, role });
        cards.extend(identity.is_nic().then(|| (folder.clone(), added)));
    }
    for (_, folder) in functions {
        let physical = folder.join("physfn").canonicalize().ok();
        if let Some(&card) = physical.and_then(|physical| cards.get(&physical)) {
            cards.insert(folder, card);
        }
    }
    machine.note_of("Left out, as their PCI class cannot be read", &unreadable);
    machine.note_of("Assumed to be on the first NUMA node, as they name none", &homeless);
    if machine.gpus().filter(|gpu| machine.devices[gpu.0].identity.vendor != Some(NVIDIA)).count()
        > 1
    {
        machine.notes.push("Direct links between GPUs are detected only for NVIDIA's.".into());
    }
    cards
}

fn identity(folder: &Path) -> Identity {
    let [class, vendor, device] =
        ["class", "vendor", "device"].map(|name| hexadecimal(&read(folder, name)?));
    Identity { class, vendor, device }
}

/// Whether it is the graphics or neural unit of a desktop processor.
fn is_integrated(address: Address, found: Identity, folder: &Path) -> bool {
    match found.vendor {
        Some(INTEL) => (address.domain, address.bus) == (0, 0),
        // It shares its slot with the processor's own functions, as no card does.
        Some(AMD_GRAPHICS) if found.is_vga() => (1..8).any(|function| {
            let sibling = folder.with_file_name(Address { function, ..address }.to_string());
            identity(&sibling).vendor == Some(AMD_PROCESSORS)
        }),
        _ => false,
    }
}

/// The PCI function whose folder holds `folder`, with its address.
fn bridge_above(folder: &Path) -> Option<(Address, &Path)> {
    let above = folder.parent()?;
    Some((Address::parse(above.file_name()?.to_str()?)?, above))
}

/// Adds the switches above `folder`, and returns the nearest.
///
/// A switch shows as two bridges: its upstream port, and below that a port for each device. A lone
/// bridge is a port of the root.
fn switch_above(folder: &Path, numa: usize, machine: &mut Machine) -> Parent {
    let Some((address, switch)) = bridge_above(folder).and_then(|(_, port)| bridge_above(port))
    else {
        return Parent::root(numa);
    };
    if let Some(index) = machine.find(0, address) {
        return Parent { numa: machine.devices[index].parent.numa, device: Some(index) };
    }
    let parent = switch_above(switch, numa, machine);
    let (identity, uplink) = (identity(switch), uplink(switch));
    machine.add(Device { parent, address, identity, uplink, role: Role::Switch })
}

/// The best that both ends of the link above `folder` can do.
fn uplink(folder: &Path) -> Pcie {
    let own = capability(folder);
    let port = bridge_above(folder).map(|(_, port)| capability(port)).unwrap_or_default();
    let least = |own: Option<u32>, port: Option<u32>| Some(own?.min(port.unwrap_or(u32::MAX)));
    Pcie { generation: least(own.generation, port.generation), lanes: least(own.lanes, port.lanes) }
}

/// An idle GPU lowers its link's speed, so the highest counts. Lanes that failed to train stay lost.
fn capability(folder: &Path) -> Pcie {
    if identity(folder).is_emulated_bridge() {
        return Pcie::default();
    }
    let generation = read(folder, "max_link_speed").and_then(|speed| Pcie::generation_of(&speed));
    Pcie::new(generation, number(folder, "current_link_width"))
        .or(Pcie::new(None, number(folder, "max_link_width")))
}
