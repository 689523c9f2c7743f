//! Files as people save them, and the published ones in `../shared/data`.

use std::fs;
use std::path::{Path, PathBuf};

use unisono_machine::TopologyFile;
use unisono_schedule::{Kind, Topology};

use crate::nccl::DUMP;
use crate::{count, label, link, notes, saved_and_simulated};

/// Loads a file of these bytes. An error must start with the file's name, and comes without it.
pub(crate) fn load(bytes: &[u8]) -> Result<Topology, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("machine");
    fs::write(&path, bytes).unwrap();
    TopologyFile::load(&path).map(|file| file.topology).map_err(|error| {
        let error = error.to_string();
        error.strip_prefix(path.to_str().unwrap()).unwrap().trim_start_matches([',', ' ']).into()
    })
}

pub(crate) fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/topologies")
}

fn shared(folder: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(folder);
    if !path.is_dir() {
        unisono_stand_ins::skip(format_args!(
            "there is no ../shared/data/{folder} beside the checkout"
        ));
    }
    path.is_dir().then_some(path)
}

#[test]
fn files_saved_on_windows_are_the_same() {
    let saved = load(DUMP.as_bytes()).unwrap().to_toml();
    for text in [DUMP, &saved, crate::syccl::CLOS] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [marked.as_bytes(), &wide] {
            assert_eq!(load(bytes).unwrap(), load(text.as_bytes()).unwrap());
        }
    }
}

#[test]
fn what_is_no_topology_is_refused() {
    for (bytes, expected) in [
        (&b" \n"[..], "is empty"),
        (b"{\"ranks\": 2}", "line 1: this is JSON"),
        (b"ranks = 1\n# \xb5s", "line 2: this is not UTF-8 text"),
        (b"\x7fELF\0\0", "line 1: this is not UTF-8 text"),
    ] {
        let error = load(bytes).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let endless = TopologyFile::load(Path::new("/dev/zero")).unwrap_err();
    assert_eq!(endless.to_string(), "/dev/zero is over 64 MiB");
}

#[test]
fn the_sample_topologies_load_and_lose_nothing() {
    for (name, ranks, links) in
        [("dgx1", 8, 16), ("dgx-a100-x2", 16, 32), ("mi250-x2", 32, 88), ("mixed-8-4", 12, 21)]
    {
        let path = examples().join(name).with_extension("toml");
        let TopologyFile { topology, toml, .. } = TopologyFile::load(&path).unwrap();
        assert_eq!((topology.ranks(), topology.links().len()), (ranks, links));
        assert_eq!(toml.replace("version = 1\n", ""), fs::read_to_string(path).unwrap());
        saved_and_simulated(&topology);
    }
}

#[test]
fn the_cloud_vendors_files_are_imported() {
    let Some(folder) = shared("nccl-topo") else { return };
    let [p4d, ndv4, ncv4] =
        [("p4d-24xl", [8, 2, 4, 4]), ("ndv4", [8, 4, 4, 8]), ("ncv4", [4, 4, 0, 0])].map(
            |(name, counts)| {
                let path = folder.join(format!("{name}-topo.xml"));
                let topology = TopologyFile::load(&path).unwrap().topology;
                let kinds = [Kind::Gpu, Kind::Numa, Kind::Pci, Kind::Nic];
                assert_eq!(kinds.map(|kind| count(&topology, kind)), counts, "{name}");
                saved_and_simulated(&topology);
                topology
            },
        );
    assert_eq!(link(&p4d, 5, "pci ffff:ff:03.0"), "15.75 PCIe 3.0 x16");
    assert_eq!(label(&p4d, "numa 0"), "CPUs 0-23,48-71");
    notes(&p4d, "lists no NVLinks");
    // The ranks follow the bus, and not the file's order.
    assert_eq!(link(&ndv4, 0, "pci ffff:ff:02.0"), "31.51 PCIe 4.0 x16");
    assert_eq!(link(&ncv4, 3, "numa 3"), "~15.75 PCIe 3.0 x16");
    assert_eq!(link(&ncv4, "numa 0", "port eth0"), "12.5 100 Gbit/s");
    notes(&ncv4, "from a GPU to itself");
}
