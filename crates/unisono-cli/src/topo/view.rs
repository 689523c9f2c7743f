//! A topology with its nodes numbered and its words fit to print, which all drawings start from.

use std::collections::HashMap;

use unisono_schedule::{Kind, Link, Node, Topology};

pub(super) struct View<'a> {
    pub(super) topology: &'a Topology,
    name: String,
    /// The ranks, then the switches that are described, then the others in the order of their links.
    pub(super) vertices: Vec<Vertex>,
    /// Each link's two vertices.
    pub(super) ends: Vec<[usize; 2]>,
}

#[derive(Default)]
pub(super) struct Vertex {
    pub(super) name: String,
    pub(super) kind: Option<Kind>,
    pub(super) label: String,
    /// Its links, each with the vertex at the other end.
    pub(super) neighbours: Vec<(usize, usize)>,
}

impl<'a> View<'a> {
    /// `fallback` is the name of a topology that has none.
    pub(super) fn new(topology: &'a Topology, fallback: &str) -> Self {
        let named = |name| Vertex { name, ..Vertex::default() };
        let mut vertices: Vec<_> =
            (0..topology.ranks()).map(|rank| named(format!("rank {rank}"))).collect();
        let mut switches = HashMap::new();
        let mut number = |node: &'a Node, vertices: &mut Vec<Vertex>| match node {
            Node::Rank(rank) => *rank,
            Node::Switch(name) => *switches.entry(name).or_insert_with(|| {
                vertices.push(named(printable(name)));
                vertices.len() - 1
            }),
        };
        let description = topology.description();
        for part in &description.parts {
            let vertex = number(&part.node, &mut vertices);
            (vertices[vertex].kind, vertices[vertex].label) = (part.kind, printable(&part.label));
        }
        let mut ends = Vec::new();
        for (index, link) in topology.links().iter().enumerate() {
            let [a, b] = [&link.a, &link.b].map(|end| number(end, &mut vertices));
            vertices[a].neighbours.push((index, b));
            vertices[b].neighbours.push((index, a));
            ends.push([a, b]);
        }
        let name = if description.name.is_empty() { fallback } else { &description.name };
        Self { topology, name: printable(name), vertices, ends }
    }

    pub(super) fn is_rank(&self, vertex: usize) -> bool {
        vertex < self.topology.ranks()
    }

    /// The link's speed and what it is. A tilde marks an assumed speed.
    pub(super) fn link_words(&self, link: usize) -> [String; 2] {
        let link = &self.topology.links()[link];
        [format!("{} GB/s", speed(link)), printable(&link.label)]
    }

    pub(super) fn caption(&self, link: usize) -> String {
        self.link_words(link).join("  ").trim_end().into()
    }

    /// One line that counts what there is.
    pub(super) fn summary(&self) -> String {
        let (ranks, switches) = self.vertices.split_at(self.topology.ranks());
        let of = |kind, among: &[Vertex]| among.iter().filter(|it| it.kind == kind).count();
        let mut summary = format!("{}: {}", self.name, counted(ranks.len(), "rank", "ranks"));
        for (kind, what) in [(Kind::Gpu, " on GPUs"), (Kind::Cpu, " on CPU cores")] {
            if of(Some(kind), ranks) == ranks.len() {
                summary += what;
            }
        }
        let numa_nodes = of(Some(Kind::Numa), switches);
        // In a machine, the only plain switch stands for the wires between its NUMA nodes.
        let plain = if numa_nodes > 0 { 0 } else { of(None, switches) };
        for (count, one, many) in [
            (numa_nodes, "NUMA node", "NUMA nodes"),
            (of(Some(Kind::Pci), switches), "PCI switch", "PCI switches"),
            (of(Some(Kind::NvSwitch), switches), "NVSwitch fabric", "NVSwitch fabrics"),
            (of(Some(Kind::Nic), switches), "NIC", "NICs"),
            (of(Some(Kind::Port), switches), "network port", "network ports"),
            (plain, "switch", "switches"),
            (self.ends.len(), "link", "links"),
        ] {
            if count > 0 {
                summary += &format!(", {}", counted(count, one, many));
            }
        }
        summary
    }

    /// How to read the figures, and then the topology's own notes.
    pub(super) fn notes(&self) -> Vec<String> {
        let links = self.topology.links();
        let any_assumed = links.iter().any(|link| link.assumed);
        let tilde = if any_assumed { " Those marked ~ are assumed." } else { "" };
        let latencies = links.iter().map(|link| link.latency_us);
        let extremes = latencies.clone().reduce(f64::min).zip(latencies.reduce(f64::max));
        let key = extremes.map(|(low, high)| {
            let latency = if low < high { format!("{low} to {high}") } else { low.to_string() };
            format!("Speeds are each way.{tilde} A link's latency is {latency} µs.")
        });
        let notes = self.topology.description().notes.iter().map(|note| printable(note));
        key.into_iter().chain(notes).collect()
    }
}

/// In GB/s, to about four digits.
pub(super) fn speed(link: &Link) -> String {
    let rounded: f64 = format!("{:.3e}", link.gb_per_s).parse().unwrap_or(link.gb_per_s);
    format!("{}{rounded}", if link.assumed { "~" } else { "" })
}

/// `text` in lines of at most `width` characters, unless one word is longer.
pub(super) fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < width => {
                *line += &format!(" {word}");
            }
            _ => lines.push(word.into()),
        }
    }
    lines
}

/// The colour of a node's box in pictures.
pub(super) fn fill(view: &View, vertex: usize) -> &'static str {
    match view.vertices[vertex].kind {
        _ if view.is_rank(vertex) => "#d9f0d3",
        Some(Kind::Numa) => "#d6e6f5",
        Some(Kind::Nic | Kind::Port) => "#fde7c8",
        Some(Kind::NvSwitch) => "#e7dcf2",
        _ => "#eeeeee",
    }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
