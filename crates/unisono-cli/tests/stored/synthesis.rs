//! A topology, and sketches for it.

use unisono::Collective;
use unisono::synth::{Sketches, Synthesis, Topology};
use unisono_schedule::{Kind, Link, Node, Operand};

use crate::{text_of, version_1};

fn topology() -> Topology {
    Topology::load(version_1("topology.toml")).unwrap()
}

#[test]
fn the_topology_keeps_its_links_and_words() {
    let loaded = topology();
    let topology = &loaded.as_file().topology;
    assert_eq!((topology.ranks(), topology.links().len()), (4, 9));
    for link in [
        Link::new(0, "a", 100.0, 1.0),
        Link { label: "rail".into(), ..Link::new(0, 2, 20.0, 3.0) },
        Link { assumed: true, ..Link::new("b", "c", 31.5, 0.5) },
    ] {
        assert!(topology.links().contains(&link), "{link:?}");
    }
    let description = topology.description();
    assert_eq!(description.name, "two hosts");
    assert_eq!(description.notes, ["The speeds are invented."]);
    assert_eq!(
        (&description.parts[0].node, &*description.parts[0].label),
        (&Node::Rank(0), "first")
    );
    let kinds: Vec<_> = description.parts.iter().map(|part| part.kind.unwrap()).collect();
    use Kind::*;
    assert_eq!(kinds, [Gpu, Cpu, NvSwitch, Numa, Pci, Nic, Port]);
}

/// Who sends to whom in a broadcast that follows the sketches.
fn senders_and_receivers(root: usize) -> Vec<[usize; 2]> {
    let topology = topology();
    let synthesis = Synthesis::new(&topology, Collective::Broadcast, 1 << 20).root(root);
    let found = synthesis.sketch_file(version_1("sketches.json")).run().unwrap();
    let mut pairs = Vec::new();
    for (rank, share) in found.schedule.as_file().schedule.shares.iter().enumerate() {
        for target in share.steps.iter().flat_map(|step| &step.targets) {
            if let Operand::Peer(peer, _) = *target {
                pairs.push([rank, peer]);
            }
        }
    }
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

#[test]
fn a_search_follows_the_sketch_of_each_root() {
    let mut from_first = senders_and_receivers(0);
    // The sketch leaves it to the search whether the last two pass chunks to each other.
    from_first.retain(|&[sender, _]| sender < 2);
    assert_eq!(from_first, [[0, 1], [0, 2], [1, 3]]);
    assert_eq!(senders_and_receivers(3), [[1, 0], [3, 1], [3, 2]]);
    let saved = Sketches::from_json(&text_of("sketches.json")).unwrap().to_json();
    assert_eq!(saved.matches(r#""pieces": 2"#).count(), 1, "{saved}");
}
