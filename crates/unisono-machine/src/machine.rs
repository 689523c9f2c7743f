//! What sysfs, NVML or NCCL's file say about a machine, before anything is assumed.

use crate::pci::{Address, Identity, Pcie};

#[derive(Debug, Default)]
pub(crate) struct Machine {
    pub(crate) name: String,
    pub(crate) numa: Vec<Numa>,
    /// Each comes after its parent.
    pub(crate) devices: Vec<Device>,
    pub(crate) ports: Vec<Port>,
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Numa {
    /// NCCL's dumps of an NVLink domain span several hosts, counted here from 0.
    pub(crate) host: usize,
    pub(crate) id: i64,
    /// Its logical CPUs, in ascending order.
    pub(crate) cpus: Vec<usize>,
    /// Its physical cores, where they are known.
    pub(crate) cores: usize,
}

/// What a device or port hangs from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Parent {
    /// An index of [`Machine::numa`].
    pub(crate) numa: usize,
    /// An index of [`Machine::devices`], unless it is the NUMA node itself.
    pub(crate) device: Option<usize>,
}

impl Parent {
    pub(crate) fn root(numa: usize) -> Self {
        Self { numa, device: None }
    }
}

#[derive(Debug)]
pub(crate) struct Device {
    pub(crate) parent: Parent,
    pub(crate) address: Address,
    pub(crate) identity: Identity,
    pub(crate) uplink: Pcie,
    pub(crate) role: Role,
}

#[derive(Debug)]
pub(crate) enum Role {
    Switch,
    Gpu(Gpu),
    /// A card, with the names of its ports that carry nothing.
    Nic(Vec<String>),
}

#[derive(Debug, Default)]
pub(crate) struct Gpu {
    pub(crate) model: Option<String>,
    /// The rank that a file gives it.
    pub(crate) rank: Option<usize>,
    pub(crate) bundles: Vec<Bundle>,
}

/// Some like links from a GPU to one place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bundle {
    pub(crate) technology: &'static str,
    pub(crate) to: Target,
    pub(crate) count: u32,
    pub(crate) gb_per_s_each: f64,
    pub(crate) assumed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    Gpu(Address),
    Switch,
    Cpu,
}

impl Bundle {
    /// NVLinks at the speed that was `read`, or else at the usual one for compute capability `sm`.
    pub(crate) fn nvlinks(to: Target, count: u32, read: Option<f64>, sm: Option<u32>) -> Self {
        let usual = match sm {
            Some(..70) => 20.0,
            Some(86) => 14.0625,
            Some(100..) => 50.0,
            _ => 25.0,
        };
        let gb_per_s_each = read.unwrap_or(usual);
        Self { technology: "NVLink", to, count, gb_per_s_each, assumed: read.is_none() }
    }

    pub(crate) fn c2c(count: u32, mb_per_s_each: f64) -> Self {
        let gb_per_s_each = mb_per_s_each / 1e3;
        Self { technology: "C2C", to: Target::Cpu, count, gb_per_s_each, assumed: false }
    }
}

/// A network port that is up.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) parent: Parent,
    pub(crate) name: String,
    /// Its link layer, its other names and its bond.
    pub(crate) details: Vec<String>,
    pub(crate) mbit_per_s: Option<f64>,
}

impl Machine {
    /// Adds `device`, and returns it as a parent. The functions of one network card become one.
    pub(crate) fn add(&mut self, device: Device) -> Parent {
        let same_card = |other: &Device| {
            matches!((&device.role, &other.role), (Role::Nic(_), Role::Nic(_)))
                && (other.parent, other.address.card()) == (device.parent, device.address.card())
        };
        let numa = device.parent.numa;
        let index = self.devices.iter().position(same_card).unwrap_or_else(|| {
            self.devices.push(device);
            self.devices.len() - 1
        });
        Parent { numa, device: Some(index) }
    }

    /// Takes out the first host's device at `address`, from which nothing hangs.
    pub(crate) fn remove(&mut self, address: Address) {
        let Some(removed) = self.find(0, address) else { return };
        self.devices.remove(removed);
        let parents = self.devices.iter_mut().map(|device| &mut device.parent);
        for parent in parents.chain(self.ports.iter_mut().map(|port| &mut port.parent)) {
            parent.device = parent.device.map(|index| index - usize::from(index > removed));
        }
    }

    /// The index of the device at `address` on `host`.
    pub(crate) fn find(&self, host: usize, address: Address) -> Option<usize> {
        self.devices.iter().position(|it| it.address == address && self.host(it.parent) == host)
    }

    pub(crate) fn host(&self, parent: Parent) -> usize {
        self.numa[parent.numa].host
    }

    /// Each GPU with its index among the devices.
    pub(crate) fn gpus(&self) -> impl Iterator<Item = (usize, &Gpu)> {
        self.devices.iter().enumerate().filter_map(|(index, device)| match &device.role {
            Role::Gpu(gpu) => Some((index, gpu)),
            _ => None,
        })
    }

    /// Notes `what` of `items`, if there are any.
    pub(crate) fn note_of(&mut self, what: &str, items: &[String]) {
        if !items.is_empty() {
            self.notes.push(format!("{what}: {}.", items.join(", ")));
        }
    }
}
