//! Network ports: RDMA devices, and the kernel's interfaces.

use std::fs;
use std::path::{Path, PathBuf};

use super::devices::Cards;
use super::{entries, number, read};
use crate::machine::{Machine, Parent, Port, Role};

/// Hardware types of interfaces, from `if_arp.h`.
const ETHERNET: u32 = 1;
const INFINIBAND: u32 = 32;

struct Found {
    port: Port,
    /// Its device's folder and its number there, from 0. An RDMA port's interfaces have the same.
    socket: Option<(PathBuf, u32)>,
    /// Why it carries nothing.
    idle: Option<&'static str>,
    /// It is a bond, a bridge, a container's end of a pair or the like.
    software: bool,
    /// It is a virtual function's share of a cable.
    share: bool,
}

pub(super) fn scan(root: &Path, cards: &Cards, machine: &mut Machine) {
    let mut found = Vec::new();
    for (name, folder) in entries(&root.join("class/infiniband")) {
        found.extend(rdma_ports(&name, &folder, cards));
    }
    for (name, folder) in entries(&root.join("class/net")) {
        let Some(interface) = interface(name, &folder, cards) else { continue };
        let same = |known: &&mut Found| known.socket.is_some() && known.socket == interface.socket;
        match found.iter_mut().find(same) {
            Some(known) => {
                known.port.details.push(format!("also {}", interface.port.name));
                known.port.details.extend(interface.port.details.into_iter().skip(1));
            }
            None => found.push(interface),
        }
    }
    // Shares and software interfaces end in the real ports, so they count only if those are hidden.
    let whole: Vec<_> = found.iter().filter(|it| !it.share).map(|it| it.port.parent).collect();
    found.retain(|it| !(it.share && whole.contains(&it.port.parent)));
    let real = found.iter().any(|it| !it.software && it.idle.is_none());
    for Found { port, idle, software, .. } in found {
        match (idle, port.parent.device.map(|index| &mut machine.devices[index].role)) {
            (None, _) if !(software && real) => machine.ports.push(port),
            (Some(why), Some(Role::Nic(idle))) => idle.push(format!("{} {why}", port.name)),
            _ => {}
        }
    }
}

/// The card that `folder` is under. Ports that are not on PCI hang from the first NUMA node.
fn card(folder: &Path, cards: &Cards) -> Parent {
    folder.ancestors().find_map(|above| cards.get(above).copied()).unwrap_or(Parent::root(0))
}

fn is_software(folder: &Path) -> bool {
    !folder.join("device").exists()
}

fn is_share(folder: &Path) -> bool {
    folder.join("device/physfn").exists()
}

fn rdma_ports(name: &str, folder: &Path, cards: &Cards) -> Vec<Found> {
    let ports = entries(&folder.join("ports"));
    let device = folder.join("device").canonicalize().ok();
    let describe = |(number, port): &(String, PathBuf)| {
        let layer = match read(port, "link_layer").as_deref() {
            Some("InfiniBand") => "InfiniBand",
            Some("Ethernet") => "RDMA over Ethernet",
            _ => "RDMA",
        };
        let rate = read(port, "rate");
        let gbit_per_s = rate.and_then(|rate| rate.split_once(" Gb/sec")?.0.parse::<f64>().ok());
        let index = number.parse::<u32>().ok().and_then(|number| number.checked_sub(1));
        let down = read(port, "state").is_some_and(|state| !state.contains("ACTIVE"));
        Found {
            port: Port {
                parent: card(folder, cards),
                name: if ports.len() == 1 { name.into() } else { format!("{name}:{number}") },
                details: vec![layer.into()],
                mbit_per_s: gbit_per_s.map(|rate| rate * 1e3).filter(|&rate| is_speed(rate)),
            },
            socket: device.clone().zip(index),
            idle: down.then_some("is down"),
            software: is_software(folder),
            share: is_share(folder),
        }
    };
    ports.iter().map(describe).collect()
}

fn interface(name: String, folder: &Path, cards: &Cards) -> Option<Found> {
    let layer = match number(folder, "type")? {
        ETHERNET => "Ethernet",
        INFINIBAND => "InfiniBand",
        _ => return None,
    };
    let software = is_software(folder);
    let mut details = vec![if software { format!("virtual {layer}") } else { layer.into() }];
    details.extend(membership(folder));
    // Some drivers never report a state, and leave it `unknown`.
    let down = read(folder, "operstate").is_some_and(|state| state != "up" && state != "unknown");
    let standby = read(folder, "bonding_slave/state").is_some_and(|state| state == "backup");
    // A software interface's speed is a made-up constant.
    let mbit_per_s = number(folder, "speed").filter(|&speed| is_speed(speed) && !software);
    let device = folder.join("device").canonicalize().ok();
    Some(Found {
        port: Port { parent: card(folder, cards), name, details, mbit_per_s },
        socket: device.map(|device| (device, number(folder, "dev_port").unwrap_or(0))),
        idle: down.then_some("is down").or(standby.then_some("is on standby")),
        software,
        share: is_share(folder),
    })
}

/// The bond or bridge that the interface in `folder` belongs to.
fn membership(folder: &Path) -> Option<String> {
    let master = fs::read_link(folder.join("master")).ok()?;
    let name = master.file_name()?.to_string_lossy();
    let mode = read(folder, "master/bonding/mode");
    Some(match mode.as_deref().and_then(|mode| mode.split(' ').next()) {
        Some(mode) => format!("in {name} ({mode})"),
        None => format!("in {name}"),
    })
}

/// Drivers say that they do not know with 0 or -1, and old ones print that without its sign.
fn is_speed(mbit_per_s: f64) -> bool {
    mbit_per_s > 0.0 && mbit_per_s < f64::from(u32::MAX) && mbit_per_s != f64::from(u16::MAX)
}
