//! What sysfs alone gives.

use std::fs;
use std::os::unix::fs::symlink;

use unisono_machine::{Sources, detect};
use unisono_schedule::Kind;

use crate::sysfs::{BRIDGE, ETHERNET, H100, Sysfs, write};
use crate::{count, label, link, notes, saved_and_simulated};

const GEN5: &str = "63.02 PCIe 5.0 x16";

#[test]
fn a_two_socket_server_has_its_gpus_as_ranks() {
    let topology = Sysfs::server().detect();
    let counts = [Kind::Gpu, Kind::Numa, Kind::Pci, Kind::Nic, Kind::Port];
    assert_eq!(counts.map(|kind| count(&topology, kind)), [8, 2, 4, 4, 4]);
    for rank in 0..topology.ranks() {
        let switch = format!("pci 0000:{}1:00.0", 1 + rank / 2);
        assert_eq!(link(&topology, rank, &*switch), GEN5);
        assert_eq!(link(&topology, &*switch, &*format!("numa {}", rank / 4)), GEN5);
    }
    assert_eq!(label(&topology, 3), "NVIDIA 10de:2330 at 0000:24:00.0");
    assert_eq!(label(&topology, "numa 1"), "CPUs 16-31,48-63");
    assert_eq!(link(&topology, "numa 1", "interconnect"), "~20");
    assert_eq!(link(&topology, "nic 0000:35:00.0", "pci 0000:31:00.0"), GEN5);
    assert_eq!(link(&topology, "nic 0000:35:00.0", "port mlx5_3"), "50 400 Gbit/s");
    notes(&topology, "NVLinks are left out, as NVML is not usable");
}

#[test]
fn a_link_is_as_good_as_its_worse_end() {
    let sysfs = Sysfs::server();
    write(&sysfs.pci("0000:12:03.0"), &[("max_link_speed", "16.0 GT/s PCIe")]);
    write(&sysfs.pci("0000:14:00.0"), &[("current_link_width", "4")]);
    let topology = sysfs.detect();
    assert_eq!(link(&topology, 0, "pci 0000:11:00.0"), "31.51 PCIe 4.0 x16");
    assert_eq!(link(&topology, 1, "pci 0000:11:00.0"), "15.75 PCIe 5.0 x4");
}

#[test]
fn switches_nest_and_emulated_ones_do_not_limit() {
    let sysfs = Sysfs::new(&["0-3"]);
    let mut above = None;
    for bus in 0..5 {
        let emulated = ["0x060400", "0x104c", ["0x8233", "0x8232"][bus % 2]];
        let bridge = sysfs.function(above.as_deref(), &format!("0000:0{bus}:00.0"), emulated, 0);
        write(&bridge, &[("max_link_speed", "2.5 GT/s PCIe"), ("current_link_width", "1")]);
        above = Some(bridge);
    }
    sysfs.function(above.as_deref(), "0000:05:00.0", H100, 0);
    let topology = sysfs.detect();
    assert_eq!(link(&topology, 0, "pci 0000:03:00.0"), GEN5);
    assert_eq!(link(&topology, "pci 0000:03:00.0", "pci 0000:01:00.0"), format!("~{GEN5}"));
    assert_eq!(link(&topology, "pci 0000:01:00.0", "numa 0"), format!("~{GEN5}"));
}

#[test]
fn each_cable_is_one_port_whatever_its_names() {
    let sysfs = Sysfs::server();
    let ipoib = sysfs.interface(Some(&sysfs.pci("0000:15:00.0")), "ib0", "400000");
    write(&ipoib, &[("type", "32")]);
    write(&sysfs.pci("0000:25:00.0"), &[("infiniband/mlx5_2/ports/1/state", "1: DOWN")]);

    let bond = sysfs.interface(None, "bond0", "200000");
    write(&bond, &[("bonding/mode", "active-backup 1")]);
    let port = sysfs.function(None, "0000:50:01.0", BRIDGE, 1);
    for (function, state) in ["active", "backup"].into_iter().enumerate() {
        let card = sysfs.function(Some(&port), &format!("0000:51:00.{function}"), ETHERNET, 1);
        let member = sysfs.interface(Some(&card), &format!("eth{function}"), "100000");
        symlink(&bond, member.join("master")).unwrap();
        write(&member, &[("bonding_slave/state", state)]);
    }
    sysfs.rdma(&sysfs.pci("0000:51:00.0"), "roce0", "Ethernet", "100 Gb/sec (4X EDR)");
    let virtual_function = sysfs.function(Some(&port), "0000:51:01.2", ETHERNET, 1);
    symlink(sysfs.pci("0000:51:00.0"), virtual_function.join("physfn")).unwrap();
    sysfs.interface(Some(&virtual_function), "eth0v0", "100000");
    sysfs.interface(None, "docker0", "10000");

    let topology = sysfs.detect();
    assert_eq!([Kind::Nic, Kind::Port].map(|kind| count(&topology, kind)), [5, 4]);
    assert_eq!(label(&topology, "port mlx5_1"), "InfiniBand, also ib0");
    assert_eq!(label(&topology, "nic 0000:25:00.0"), "Mellanox 15b3:1021, mlx5_2 is down");
    assert_eq!(label(&topology, "nic 0000:51:00.0"), "Mellanox 15b3:101d, eth1 is on standby");
    let roce = "RDMA over Ethernet, also eth0, in bond0 (active-backup)";
    assert_eq!(label(&topology, "port roce0"), roce);
    assert_eq!(link(&topology, "nic 0000:51:00.0", "port roce0"), "12.5 100 Gbit/s");
}

#[test]
fn a_container_given_a_virtual_function_sees_it_on_its_card() {
    let sysfs = Sysfs::new(&["0-1"]);
    let physical = sysfs.function(None, "0000:51:00.0", ETHERNET, 0);
    let ours = sysfs.function(None, "0000:51:01.2", ETHERNET, 0);
    symlink(physical, ours.join("physfn")).unwrap();
    sysfs.interface(Some(&ours), "net1", "25000");
    assert_eq!(link(&sysfs.detect(), "nic 0000:51:00.0", "port net1"), "3.125 25 Gbit/s");
}

#[test]
fn a_guest_without_gpus_has_a_rank_for_each_core() {
    let sysfs = Sysfs::new(&["0-3", "4-5", ""]);
    for cpu in 0..6 {
        let siblings = format!("{}-{}", cpu & !1, cpu | 1);
        let folder = sysfs.path(&format!("devices/system/cpu/cpu{cpu}/topology"));
        write(&folder, &[("thread_siblings_list", &siblings)]);
    }
    let card = sysfs.function(None, "0000:00:03.0", ["0x020000", "0x1af4", "0x1041"], -1);
    fs::remove_file(card.join("max_link_speed")).unwrap();
    sysfs.interface(Some(&card.join("virtio2")), "eth0", "-1");

    let topology = sysfs.detect();
    assert_eq!([Kind::Cpu, Kind::Numa].map(|kind| count(&topology, kind)), [3, 2]);
    assert_eq!(link(&topology, 2, "numa 1"), "~10 memory");
    assert_eq!(link(&topology, "nic 0000:00:03.0", "port eth0"), "~1.25 10 Gbit/s");
    notes(&topology, "each CPU core is a rank");
    notes(&topology, "first NUMA node, as they name none: 0000:00:03.0");
}

#[test]
fn a_container_without_pci_or_numa_still_has_a_topology() {
    let sysfs = Sysfs::new(&[]);
    assert_eq!(sysfs.detect().ranks(), std::thread::available_parallelism().unwrap().get());

    write(&sysfs.path("devices/system/cpu"), &[("online", "0-2")]);
    sysfs.interface(None, "eth0", "10000");
    write(&sysfs.interface(None, "lo", ""), &[("type", "772")]);
    let topology = sysfs.detect();
    assert_eq!((topology.ranks(), count(&topology, Kind::Port)), (3, 1));
    assert_eq!(link(&topology, "numa 0", "port eth0"), "~1.25 10 Gbit/s");
    notes(&topology, "no PCI devices");
}

#[test]
fn what_cannot_be_read_is_assumed_or_named() {
    let sysfs = Sysfs::server();
    for (address, file) in [
        ("0000:13:00.0", "max_link_speed"),
        ("0000:44:00.0", "class"),
        ("0000:15:00.0", "infiniband/mlx5_1/ports/1/rate"),
    ] {
        // Even root cannot read a folder.
        fs::remove_file(sysfs.pci(address).join(file)).unwrap();
        fs::create_dir(sysfs.pci(address).join(file)).unwrap();
    }
    write(&sysfs.pci("0000:14:00.0"), &[("max_link_speed", "Unknown"), ("vendor", "?")]);
    symlink("gone", sysfs.path("bus/pci/devices/0000:99:00.0")).unwrap();

    let topology = sysfs.detect();
    assert_eq!(topology.ranks(), 7);
    assert_eq!([0, 1].map(|r| link(&topology, r, "pci 0000:11:00.0")), ["~15.75 PCIe 3.0 x16"; 2]);
    assert_eq!(link(&topology, "nic 0000:15:00.0", "port mlx5_1"), "~1.25 10 Gbit/s");
    notes(&topology, "PCI class cannot be read: 0000:44:00.0");
}

#[test]
fn other_vendors_accelerators_are_ranks_and_consoles_are_not() {
    let sysfs = Sysfs::new(&["0-3"]);
    let accelerators = [
        (["0x038000", "0x1002", "0x740c"], "AMD 1002:740c"),
        (["0x030000", "0x1002", "0x744c"], "AMD 1002:744c"),
        (["0x120000", "0x19e5", "0xd802"], "Huawei 19e5:d802"),
        (["0x0b4000", "0x1d94", "0x6210"], "Hygon 1d94:6210"),
        (["0x038000", "0x9999", "0x4001"], "MetaX 9999:4001"),
        (["0x120000", "0x1234", "0x0001"], "1234:0001"),
    ];
    for (bus, (identity, _)) in accelerators.iter().enumerate() {
        sysfs.function(None, &format!("0000:1{bus}:00.0"), *identity, 0);
    }
    for (address, identity) in [
        ("0000:00:02.0", ["0x030000", "0x8086", "0x4680"]), // integrated graphics
        ("0000:20:00.0", ["0x030000", "0x1002", "0x164e"]), // the same, beside the next
        ("0000:20:00.2", ["0x108000", "0x1022", "0x1649"]),
        ("0000:21:00.0", ["0x030000", "0x1a03", "0x2000"]), // management consoles
        ("0000:22:00.0", ["0x030000", "0x19e5", "0x1711"]),
        ("0000:23:00.0", ["0x0b4000", "0x8086", "0x4940"]), // a cipher engine
        ("0000:24:00.0", ["0x068000", "0x10de", "0x22a3"]), // an NVSwitch
    ] {
        sysfs.function(None, address, identity, 0);
    }
    let topology = sysfs.detect();
    assert_eq!(topology.ranks(), accelerators.len());
    for (rank, (_, name)) in accelerators.iter().enumerate() {
        assert_eq!(label(&topology, rank), format!("{name} at 0000:1{rank}:00.0"));
    }
    notes(&topology, "detected only for NVIDIA's");
}

#[test]
fn this_host_is_detected() {
    let topology = detect(&Sources::default()).unwrap();
    assert_eq!(count(&topology, Kind::Gpu) + count(&topology, Kind::Cpu), topology.ranks());
    saved_and_simulated(&topology);
}
