//! What NVML adds, against the stand-in of `nvml.c`.

use std::process::Command;

use unisono_schedule::{Kind, Topology};

use crate::sysfs::Sysfs;
use crate::{count, label, link, notes, saved_and_simulated};

fn detect(sysfs: &Sysfs, macros: &[&str]) -> Topology {
    let library = sysfs.path("libnvidia-ml.so.1");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/machines/nvml.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", source, "-o"]).arg(&library);
    assert!(compiler.args(macros.iter().map(|it| format!("-D{it}"))).status().unwrap().success());
    sysfs.detect_with(&library)
}

#[test]
fn links_to_nvswitches_add_up_and_carry_the_traffic() {
    let topology = detect(&Sysfs::server(), &["SWITCHED"]);
    for rank in 0..7 {
        assert_eq!(link(&topology, rank, "nvswitch"), "478.116 18 x NVLink");
    }
    assert_eq!(link(&topology, 7, "nvswitch"), "451.554 17 x NVLink");
    assert_eq!(label(&topology, 2), "Stand-in 2 at 0000:23:00.0");
    assert_eq!(link(&topology, 2, "pci 0000:21:00.0"), "63.02 PCIe 5.0 x16");
    // Seven eighths of 1 GiB pass the slowest GPU's links.
    let least_us = 7.0 * f64::from(1 << 27) / 451.554e3;
    let time_us = saved_and_simulated(&topology);
    assert!((least_us..least_us * 1.02).contains(&time_us), "{time_us} us");
}

#[test]
fn an_old_driver_gives_a_mesh_at_an_assumed_speed() {
    let topology = detect(&Sysfs::server(), &["MESH"]);
    let links = [1, 2, 4].map(|peer| link(&topology, 0, peer));
    assert_eq!(links, ["~40 2 x NVLink", "none", "~20 1 x NVLink"]);
    assert_eq!(count(&topology, Kind::NvSwitch), 0);
    notes(&topology, "assumed from the GPU's generation");
}

#[test]
fn gpus_that_nvml_does_not_offer_are_no_ranks() {
    let topology = detect(&Sysfs::server(), &["MESH", "COUNT=4", "LOST=0"]);
    assert_eq!(topology.ranks(), 3);
    assert_eq!(label(&topology, 0), "Stand-in 1 at 0000:14:00.0");
    assert_eq!(link(&topology, 1, 2), "~40 2 x NVLink");
    assert_eq!(link(&topology, "nic 0000:45:00.0", "port mlx5_4"), "50 400 Gbit/s");
    assert_eq!(link(&topology, "nic 0000:45:00.0", "pci 0000:41:00.0"), "63.02 PCIe 5.0 x16");
    notes(&topology, "nvmlDeviceGetHandleByIndex_v2 failed with GPU is lost (15)");
    notes(&topology, "does not offer them: 0000:13:00.0, 0000:33:00.0");
}

#[test]
fn gpus_that_sysfs_hides_are_ranks() {
    let topology = detect(&Sysfs::new(&["0-3"]), &["SWITCHED", "COUNT=2"]);
    assert_eq!(topology.ranks(), 2);
    assert_eq!(link(&topology, 1, "numa 0"), "31.51 PCIe 4.0 x16");
    notes(&topology, "sysfs does not show them: 0000:13:00.0, 0000:14:00.0");
}

#[test]
fn c2c_takes_the_place_of_pcie() {
    let topology = detect(&Sysfs::new(&["0-71"]), &["GRACE", "COUNT=1"]);
    assert_eq!(link(&topology, 0, "numa 0"), "402.408 9 x C2C");
}

#[test]
fn a_library_that_does_not_work_is_named_and_done_without() {
    for (macros, cause) in [
        ("START=9", "nvmlInit_v2 failed with Driver Not Loaded (9)"),
        ("nvmlInit_v2=other", "the library has no nvmlInit_v2"),
    ] {
        let topology = detect(&Sysfs::server(), &[macros]);
        assert_eq!(topology.ranks(), 8);
        notes(&topology, cause);
    }
}
