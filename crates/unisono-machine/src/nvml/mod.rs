//! What only NVIDIA's management library knows: which GPUs are ours to use, and their NVLinks.

mod abi;
#[cfg(test)]
mod header_check;
mod session;

use std::path::Path;

use abi::*;
use session::{Answer, Session};

use crate::machine::{Bundle, Device, Gpu, Machine, Parent, Role, Target};
use crate::pci::{Address, NVIDIA};

/// Adds what NVML says to a machine that sysfs described.
pub(crate) fn complete(machine: &mut Machine, library: &Path) {
    let is_nvidia_gpu =
        |it: &Device| matches!(it.role, Role::Gpu(_)) && it.identity.vendor == Some(NVIDIA);
    let in_sysfs: Vec<_> =
        machine.devices.iter().filter(|it| is_nvidia_gpu(it)).map(|it| it.address).collect();
    let mut listed = match list(library, &in_sysfs, &mut machine.notes) {
        Ok(listed) => listed,
        Err(_) if in_sysfs.is_empty() => return,
        Err(cause) => {
            let note = format!("NVLinks are left out, as NVML is not usable: {cause}.");
            return machine.notes.push(note);
        }
    };
    listed.sort_by_key(|device| device.address);

    // A container's sysfs shows all of the host's GPUs, also those that it was not given.
    let mut hidden = in_sysfs;
    hidden.retain(|&address| listed.iter().all(|device| device.address != address));
    hidden.iter().for_each(|&address| machine.remove(address));
    let hidden: Vec<_> = hidden.iter().map(Address::to_string).collect();
    machine.note_of("GPUs left out, as NVML does not offer them", &hidden);

    let mut unplaced = Vec::new();
    for device in listed {
        if let Some(index) = machine.find(0, device.address) {
            let known = &mut machine.devices[index];
            (known.role, known.uplink) = (device.role, known.uplink.or(device.uplink));
        } else {
            unplaced.push(device.address.to_string());
            machine.add(device);
        }
    }
    machine.note_of("Assumed to be on the first NUMA node, as sysfs does not show them", &unplaced);
}

/// The GPUs that NVML offers, each as if it hung from the first NUMA node.
fn list(library: &Path, in_sysfs: &[Address], notes: &mut Vec<String>) -> Answer<Vec<Device>> {
    let session = Session::open(library)?;
    let mut gpus = Vec::new();
    for index in 0..session.count()? {
        match session.gpu(index).and_then(|gpu| Ok((gpu.pci()?, gpu))) {
            Ok(found) => gpus.push(found),
            Err(cause) => notes.push(format!("NVML's GPU {index} is left out: {cause}.")),
        }
    }
    let addresses = gpus.iter().map(|((address, _), _)| *address);
    let peers: Vec<_> = addresses.chain(in_sysfs.iter().copied()).collect();
    let devices = gpus.into_iter().map(|((address, identity), gpu)| {
        let (mut bundles, failure) = nvlinks(&gpu, &peers);
        notes.extend(failure.map(|cause| format!("NVLinks of {address} are left out: {cause}.")));
        bundles.extend(c2c_links(&gpu));
        let role = Role::Gpu(Gpu { model: gpu.name(), rank: None, bundles });
        Device { parent: Parent::root(0), address, identity, uplink: gpu.pcie(), role }
    });
    Ok(devices.collect())
}

/// The active NVLinks, and why the far end of some is not known.
fn nvlinks(gpu: &session::Gpu, peers: &[Address]) -> (Vec<Bundle>, Option<String>) {
    let (mut bundles, mut failure) = (Vec::new(), None);
    for link in (0..NVML_NVLINK_MAX_LINKS).filter(|&link| gpu.is_nvlink_active(link)) {
        let to = match (gpu.remote_type(link), gpu.remote_address(link)) {
            (Some(NVML_NVLINK_DEVICE_TYPE_SWITCH), _) => Target::Switch,
            (Some(NVML_NVLINK_DEVICE_TYPE_IBMNPU), _) => Target::Cpu,
            (Some(NVML_NVLINK_DEVICE_TYPE_GPU), Ok(address)) => Target::Gpu(address),
            (_, Ok(address)) if peers.contains(&address) => Target::Gpu(address),
            // Old drivers give no type, and guests are not shown the switches.
            (_, Ok(_)) => Target::Switch,
            (_, Err(cause)) => {
                failure = Some(cause);
                continue;
            }
        };
        let speed = |field, scope| gpu.field(field, scope).filter(|&speed| speed > 0);
        let mb_per_s = speed(NVML_FI_DEV_NVLINK_GET_SPEED, link)
            .or_else(|| speed(NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0));
        bundles.push(Bundle::nvlinks(to, 1, mb_per_s.map(|speed| speed as f64 / 1e3), gpu.sm()));
    }
    (bundles, failure)
}

fn c2c_links(gpu: &session::Gpu) -> Vec<Bundle> {
    let count = gpu.field(NVML_FI_DEV_C2C_LINK_COUNT, 0).and_then(|n| u8::try_from(n).ok());
    (0..count.unwrap_or(0).into())
        .filter(|&link| gpu.field(NVML_FI_DEV_C2C_LINK_GET_STATUS, link) == Some(1))
        .filter_map(|link| gpu.field(NVML_FI_DEV_C2C_LINK_GET_MAX_BW, link).filter(|&mb| mb > 0))
        .map(|mb_per_s| Bundle::c2c(1, mb_per_s as f64))
        .collect()
}
