//! `unisono topo`, as a user runs it.

mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use common::{Finished, Folder, UNISONO};
use unisono_schedule::{Link, Topology};

const DUMP: &str = include_str!("../../unisono-machine/tests/machines/dump.xml");

/// Direct links, a loop of switches, and names that a picture must escape.
const MESH: &str = r#"ranks = 3
links = [
  { a = 0, b = 1, gb_per_s = 50, latency_us = 1, label = "2 x NVLink", assumed = true },
  { a = 1, b = 2, gb_per_s = 25, latency_us = 1 },
  { a = 0, b = "<top>", gb_per_s = 8, latency_us = 1 },
  { a = "<top>", b = "a&b", gb_per_s = 4, latency_us = 1 },
  { a = "<top>", b = 'c"', gb_per_s = 4, latency_us = 1 },
  { a = "a&b", b = 'c"', gb_per_s = 2, latency_us = 1 },
]
"#;

impl Folder {
    /// A folder with a file called `in`.
    fn with(text: &str) -> Self {
        let folder = Self::new();
        folder.write("in", text);
        folder
    }

    fn topo(&self, arguments: &str) -> Finished {
        self.run(&format!("topo {arguments}"))
    }
}

#[test]
fn this_host_and_a_dump_are_drawn_the_same_once_saved() {
    let folder = Folder::with(DUMP);
    for source in ["", "in"] {
        let drawn = folder.topo(&format!("{source} -o out.toml")).succeeded();
        let saved = folder.read("out.toml");
        assert!(drawn.contains("numa ") && saved.starts_with("version = 1\n"), "{drawn}{saved}");
        assert_eq!(folder.topo("out.toml -o out.toml").succeeded(), drawn);
        assert_eq!(folder.read("out.toml"), saved);
    }
}

#[test]
fn a_machine_is_drawn_as_a_tree() {
    let drawn = Folder::with(DUMP).topo("in").succeeded();
    let expected = "\
in: 2 ranks on GPUs, 2 NUMA nodes, 1 PCI switch, 1 NVSwitch fabric, 1 NIC, 3 network ports, 11 links

interconnect                                          between NUMA nodes
├─ numa 0                     ~20 GB/s                CPUs 0-7
│  ├─ pci 0000:10:00.0      63.02 GB/s  PCIe 5.0 x16
│  │  ├─ rank 1             63.02 GB/s  PCIe 5.0 x16  GPU at 0000:12:00.0
│  │  └─ nic 0000:13:00.0   15.75 GB/s  PCIe 4.0 x8
│  │     ├─ port mlx5_0        25 GB/s  200 Gbit/s
│  │     └─ port mlx5_0:2    12.5 GB/s  100 Gbit/s
│  └─ port eth0             ~1.25 GB/s  10 Gbit/s
└─ numa 1                     ~20 GB/s                CPUs 32-39
   └─ rank 0               ~15.75 GB/s  PCIe 3.0 x16  GPU at 0000:92:00.0

nvswitch
└─ ranks 0,1                 ~450 GB/s  18 x NVLink
";
    assert!(drawn.starts_with(expected), "{drawn}");
}

#[test]
fn every_link_of_a_graph_is_drawn() {
    let expected = "\
in: 3 ranks, 3 switches, 6 links

<top>
├─ rank 0  8 GB/s
├─ a&b     4 GB/s
│  └─ c\"   2 GB/s    (drawn elsewhere)
└─ c\"      4 GB/s

Direct links between ranks, in GB/s
         0    1    2
    0    ·  ~50    ·
    1  ~50    ·   25
    2    ·   25    ·
  ~50 GB/s  2 x NVLink

- Speeds are each way. Those marked ~ are assumed. A link's latency is 1 µs.
";
    assert_eq!(Folder::with(MESH).topo("in").succeeded(), expected);
}

#[test]
fn large_graphs_stay_narrow() {
    let ring = (0..40).map(|rank| Link::new(rank, (rank + 1) % 40, 50.0, 1.0));
    let names: Vec<_> = (0..20_000).map(|index| format!("s{index}")).collect();
    let chain = names.windows(2).map(|pair| Link::new(&*pair[0], &*pair[1], 1.0, 1.0));
    let links = ring.chain(chain).chain([Link::new(0, "s0", 1.0, 1.0)]);
    let folder = Folder::with(&Topology::new(40, links).unwrap().to_toml());
    let drawn = folder.topo("in -o out.svg").succeeded();
    assert!(drawn.contains("  rank 39   50 to 0,38\n") && drawn.contains("s19999"));
    assert!(drawn.lines().all(|line| line.chars().count() <= 100));
}

#[test]
fn pictures_have_every_node_and_link() {
    let folder = Folder::with(MESH);
    folder.topo("in -o out.SVG").succeeded();
    let svg = folder.read("out.SVG");
    let svg = roxmltree::Document::parse(&svg).unwrap();
    let all = |tag| svg.descendants().filter(move |node| node.has_tag_name(tag));
    for name in ["rank 0", "rank 1", "rank 2", "<top>", "a&b", "c\"", "~50 GB/s  2 x NVLink"] {
        assert!(all("text").any(|text| text.text() == Some(name)), "{name}");
    }
    assert_eq!(all("path").count(), 6 + 5, "the links, and a key for each sort");
    let mut corners: Vec<_> =
        all("rect").map(|it| [it.attribute("x"), it.attribute("y")]).collect();
    corners.sort_unstable();
    corners.dedup();
    assert_eq!(corners.len(), 1 + 6, "the background, and a place for each node");

    folder.topo("in -o out.dot").succeeded();
    let dot = folder.read("out.dot");
    assert_eq!(dot.matches(" -- ").count(), 6);
    assert!(dot.contains(r#"n0 -- n1 [label="~50 GB/s  2 x NVLink", style=dashed]"#), "{dot}");
    assert!(dot.contains(r#"label="c\"""#), "{dot}");
}

#[test]
fn bad_input_is_named_and_nothing_is_saved() {
    let folder = Folder::with(&MESH.replace("= 25", "= -25"));
    folder.topo("in -o out.toml").failed_saying("in, line 4: link 1, between rank 1 and rank 2");
    folder.topo("missing.xml").failed_saying("cannot read missing.xml: No such file");
    folder.topo("-o out.png").failed_saying("out.png: the name must end in .toml, .svg or .dot");
    folder.topo("-o nowhere/out.toml").failed_saying("nowhere/out.toml: its folder does not exist");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn an_existing_file_is_replaced_whole_or_not_at_all() {
    let folder = Folder::with(DUMP);
    let old = folder.path().join("old.toml");
    fs::write(&old, "old").unwrap();

    // As on a full disk, the write fails after its first block.
    let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" topo in -o old.toml";
    let limited =
        Command::new("sh").args(["-c", script, UNISONO]).current_dir(folder.path()).output();
    let complaint = String::from_utf8(limited.unwrap().stderr).unwrap();
    assert!(complaint.contains("cannot write old.toml: File too large"), "{complaint}");
    fs::set_permissions(&old, Permissions::from_mode(0o444)).unwrap();
    folder.topo("in -o old.toml").failed_saying("cannot write old.toml: it is read-only");
    assert_eq!(folder.read("old.toml"), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);

    fs::set_permissions(&old, Permissions::from_mode(0o640)).unwrap();
    symlink(&old, folder.path().join("link.toml")).unwrap();
    folder.topo("in -o link.toml").succeeded();
    assert!(folder.read("old.toml").contains("ranks = 2"));
    assert_eq!(fs::metadata(&old).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_generated_cluster_equals_the_one_that_syccl_describes() {
    let folder = Folder::with(include_str!("../../unisono-machine/tests/machines/syccl.json"));
    folder.topo("in -o read.toml").succeeded();
    let flags = "--generate clos --hosts 4 --nics 4 --leaves 2 -o made.toml \
        --nvlink-gb-per-s 300 --pcie-gb-per-s 22.5 --nic-gb-per-s 22.5 --spine-gb-per-s 360 \
        --nvlink-latency-us 13.5 --pcie-latency-us 0 --nic-latency-us 25.5 --spine-latency-us 26.5";
    folder.topo(flags).succeeded();
    assert_eq!(folder.read("made.toml").replace("clos 4x8", "in"), folder.read("read.toml"));
}

#[test]
fn a_cluster_needs_only_its_kind_and_size() {
    let folder = Folder::with("");
    for (flags, links, last) in [
        ("rails --hosts 3", 3 * 24, Link::new("nic 2.7", "rail 7", 50.0, 3.0)),
        ("rails --hosts 2 --gpus 1", 4, Link::new("nic 1.0", "rail", 50.0, 3.0)),
        ("rails --hosts 2 --spine-gb-per-s 9", 3 * 16 + 8, Link::new("rail 7", "spine", 9.0, 3.0)),
        ("clos --hosts 4", 3 * 32, Link::new("nic 3.7", "leaf", 50.0, 3.0)),
        ("clos --hosts 6", 3 * 48 + 2, Link::new("leaf 1", "spine", 1200.0, 3.0)),
    ] {
        folder.topo(&format!("--generate {flags} -o out.toml")).succeeded();
        let topology = Topology::from_toml(&folder.read("out.toml"), "out").unwrap();
        assert_eq!((topology.links().len(), topology.links().last()), (links, Some(&last)));
    }
}

#[test]
fn a_cluster_that_cannot_be_is_refused_by_its_flag() {
    let folder = Folder::with(MESH);
    for (flags, words) in [
        ("clos --hosts 5 --leaves 2", "--leaves: the 5 hosts do not divide among 2 leaves"),
        ("rails --hosts 2 --rails 3", "--leaves: the 8 NICs of a host do not divide among 3 rails"),
        ("clos --hosts 2 --nics 0", "--nics: the 8 GPUs of a host do not divide among 0 NICs"),
        ("clos --hosts 0", "--hosts: it must be 1 to"),
        ("clos --hosts 2 --gpus 0", "--gpus: it must be 1 to"),
        (
            "clos --hosts 2 --nic-gb-per-s -1",
            "--nic-gb-per-s <SPEED>': a speed is a number above 0",
        ),
        ("clos --hosts 2 --nic-latency-us nan", "a latency is a number of 0 or more"),
        ("clos", "--hosts"),
        ("clos --hosts 2 in", "cannot be used with"),
    ] {
        folder.topo(&format!("--generate {flags}")).failed_saying(words);
    }
    folder.topo("--gpus 4").failed_saying("--generate");
}
