//! Detection with the real NVML, against what `nvidia-smi` says.

use std::process::Command;

use unisono_machine::{Sources, detect};
use unisono_schedule::Node;

use crate::{label, saved_and_simulated};

fn nvidia_smi(arguments: &[&str]) -> Option<String> {
    let output = Command::new("nvidia-smi").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
}

#[test]
fn the_ranks_and_their_nvlinks_are_those_of_nvidia_smi() {
    let Some(listing) = nvidia_smi(&["--query-gpu=pci.bus_id,name", "--format=csv,noheader"])
    else {
        return unisono_stand_ins::skip_without_gpu("nvidia-smi finds no GPU, or is not installed");
    };
    let topology = detect(&Sources::default()).unwrap();
    saved_and_simulated(&topology);
    for (bus_id, name) in listing.lines().map(|line| line.split_once(", ").unwrap()) {
        // It writes eight digits for the domain, and the kernel four.
        let expected = format!("{name} at {}", bus_id.strip_prefix("0000").unwrap().to_lowercase());
        let rank = (0..topology.ranks()).find(|&rank| label(&topology, rank) == expected);
        let rank = Node::Rank(rank.unwrap_or_else(|| panic!("no {expected} in {topology:#?}")));

        let status = nvidia_smi(&["nvlink", "--status", "-i", bus_id]).unwrap_or_default();
        let active = status.lines().filter(|line| line.contains("GB/s")).count();
        let ours = topology.links().iter().filter(|link| link.a == rank || link.b == rank);
        let counts = ours.filter_map(|link| link.label.strip_suffix(" x NVLink"));
        let found: usize = counts.map(|count| count.parse::<usize>().unwrap()).sum();
        let notes = &topology.description().notes;
        let peers_hidden = notes.iter().any(|note| note.contains("no GPU is there"));
        assert!(found == active || peers_hidden && found < active, "{status}{topology:#?}");
    }
}
