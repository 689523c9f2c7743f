//! Fabricated sysfs trees, laid out as the kernel's are.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use unisono_machine::{Sources, detect};
use unisono_schedule::Topology;

/// A function's class, vendor and device.
pub(crate) type Identity = [&'static str; 3];

pub(crate) const BRIDGE: Identity = ["0x060400", "0x1000", "0xc030"];
pub(crate) const H100: Identity = ["0x030200", "0x10de", "0x2330"];
pub(crate) const INFINIBAND: Identity = ["0x020700", "0x15b3", "0x1021"];
pub(crate) const ETHERNET: Identity = ["0x020000", "0x15b3", "0x101d"];

pub(crate) struct Sysfs(TempDir);

pub(crate) fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), format!("{text}\n")).unwrap();
    }
}

impl Sysfs {
    /// A machine with these lists of CPUs as its NUMA nodes.
    pub(crate) fn new(nodes: &[&str]) -> Self {
        let sysfs = Self(TempDir::new().unwrap());
        for (id, cpus) in nodes.iter().enumerate() {
            write(&sysfs.path(&format!("devices/system/node/node{id}")), &[("cpulist", cpus)]);
        }
        sysfs
    }

    /// Two sockets with two switches each. Switch `s` has two GPUs on buses `s`3 and `s`4, counting
    /// from 1, and an InfiniBand card on bus `s`5.
    pub(crate) fn server() -> Self {
        let sysfs = Self::new(&["0-15,32-47", "16-31,48-63"]);
        for s in 1..=4 {
            let numa = (s - 1) / 2;
            let port = sysfs.function(None, &format!("0000:{s}0:01.0"), BRIDGE, numa);
            let switch = sysfs.function(Some(&port), &format!("0000:{s}1:00.0"), BRIDGE, numa);
            let [.., card] = [(3, H100), (4, H100), (5, INFINIBAND)].map(|(slot, identity)| {
                let port =
                    sysfs.function(Some(&switch), &format!("0000:{s}2:0{slot}.0"), BRIDGE, numa);
                sysfs.function(Some(&port), &format!("0000:{s}{slot}:00.0"), identity, numa)
            });
            sysfs.rdma(&card, &format!("mlx5_{s}"), "InfiniBand", "400 Gb/sec (4X NDR)");
        }
        sysfs
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub(crate) fn pci(&self, address: &str) -> PathBuf {
        self.path("bus/pci/devices").join(address).canonicalize().unwrap()
    }

    /// Adds a PCIe 5.0 x16 function below `bridge`, or on a root bus.
    pub(crate) fn function(
        &self,
        bridge: Option<&Path>,
        address: &str,
        [class, vendor, device]: Identity,
        numa: i32,
    ) -> PathBuf {
        let root = self.path(&format!("devices/pci{}", &address[..7]));
        let folder = bridge.unwrap_or(&root).join(address);
        write(&folder, &[("class", class), ("vendor", vendor), ("device", device)]);
        write(&folder, &[("max_link_speed", "32.0 GT/s PCIe"), ("max_link_width", "16")]);
        write(&folder, &[("current_link_speed", "2.5 GT/s PCIe"), ("current_link_width", "16")]);
        write(&folder, &[("numa_node", &numa.to_string())]);
        self.list("bus/pci/devices", &folder);
        folder
    }

    /// Adds an Ethernet interface that is up, of `device` or else of the kernel's own making.
    pub(crate) fn interface(&self, device: Option<&Path>, name: &str, speed: &str) -> PathBuf {
        let folder = device.unwrap_or(&self.path("devices/virtual")).join("net").join(name);
        write(&folder, &[("type", "1"), ("operstate", "up"), ("speed", speed), ("dev_port", "0")]);
        device.inspect(|device| symlink(device, folder.join("device")).unwrap());
        self.list("class/net", &folder);
        folder
    }

    pub(crate) fn rdma(&self, device: &Path, name: &str, layer: &str, rate: &str) {
        let folder = device.join("infiniband").join(name);
        let files = [("link_layer", layer), ("rate", rate), ("state", "4: ACTIVE")];
        write(&folder.join("ports/1"), &files);
        symlink(device, folder.join("device")).unwrap();
        self.list("class/infiniband", &folder);
    }

    fn list(&self, index: &str, folder: &Path) {
        fs::create_dir_all(self.path(index)).unwrap();
        symlink(folder, self.path(index).join(folder.file_name().unwrap())).unwrap();
    }

    pub(crate) fn detect(&self) -> Topology {
        self.detect_with(&self.path("no-nvml.so"))
    }

    pub(crate) fn detect_with(&self, nvml: &Path) -> Topology {
        let sources = Sources { sysfs: self.path(""), nvml: nvml.into(), name: "fake".into() };
        let topology = detect(&sources).unwrap();
        crate::saved_and_simulated(&topology);
        topology
    }
}
