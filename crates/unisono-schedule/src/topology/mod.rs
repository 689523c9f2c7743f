//! Ranks, switches and the links between them.

pub mod cluster;
mod description;

mod read;
mod slips;
mod write;

use std::collections::{HashMap, HashSet};
use std::fmt;

use unisono_types::{Error, Fingerprint, Rank, Result};

pub use description::{Description, Kind, Part};

/// The version of the file format that is written, and the newest that is read.
const VERSION: usize = 1;

/// One end of a link.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// A rank, which forwards a chunk only when it has all of it.
    Rank(Rank),
    /// A named switch, which forwards at once but neither stores nor copies.
    Switch(String),
}

impl From<Rank> for Node {
    fn from(rank: Rank) -> Self {
        Self::Rank(rank)
    }
}

impl From<&str> for Node {
    fn from(name: &str) -> Self {
        Self::Switch(name.into())
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rank(rank) => write!(f, "rank {rank}"),
            Self::Switch(name) => write!(f, "switch `{name}`"),
        }
    }
}

/// A full-duplex connection.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// One end.
    pub a: Node,
    /// The other end.
    pub b: Node,
    /// Its speed in each direction, in 10⁹ bytes a second.
    pub gb_per_s: f64,
    /// The microseconds that a byte takes from end to end.
    pub latency_us: f64,
    /// What it is, for people, or nothing.
    pub label: String,
    /// Its speed is a guess, and was not read anywhere.
    pub assumed: bool,
}

impl Link {
    /// A link between two nodes, where a number names a rank and a string names a switch.
    pub fn new(a: impl Into<Node>, b: impl Into<Node>, gb_per_s: f64, latency_us: f64) -> Self {
        let (a, b) = (a.into(), b.into());
        Self { a, b, gb_per_s, latency_us, label: String::new(), assumed: false }
    }

    /// The microseconds for which `bytes` occupy one direction.
    pub fn occupancy_us(&self, bytes: u64) -> f64 {
        bytes as f64 / (self.gb_per_s * 1e3)
    }

    fn check(&self, ranks: usize) -> Result<(), String> {
        let Self { a, b, gb_per_s, latency_us, .. } = self;
        if [a, b].into_iter().any(|end| matches!(end, &Node::Rank(rank) if rank >= ranks)) {
            Err(format!("names a rank that is not one of the {ranks}, which count from 0"))
        } else if a == b {
            Err("joins a node to itself".into())
        } else if !(gb_per_s.is_finite() && *gb_per_s > 0.0) {
            Err(format!("needs a finite, positive gb_per_s, not {gb_per_s}"))
        } else if !(latency_us.is_finite() && *latency_us >= 0.0) {
            Err(format!("needs a finite latency_us of 0 or more, not {latency_us}"))
        } else {
            Ok(())
        }
    }
}

/// One direction of a link, between vertices: the ranks first, and then the switches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    /// The link's place in [`Topology::links`].
    pub link: usize,
    /// It runs from the link's `b` to its `a`.
    pub reversed: bool,
    /// The vertex that it leaves.
    pub from: usize,
    /// The vertex that it enters.
    pub to: usize,
}

impl Edge {
    /// The link's other direction.
    #[must_use]
    pub fn opposite(self) -> Self {
        Self { reversed: !self.reversed, from: self.to, to: self.from, ..self }
    }
}

/// What is wrong with a topology, in a form that lets a file's reader add the line.
struct Fault {
    place: Place,
    message: String,
}

enum Place {
    Ranks,
    Link(usize),
    Part(usize),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::invalid_argument(fault.message)
    }
}

/// A network in which every rank can reach every other.
#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    ranks: usize,
    links: Vec<Link>,
    /// The edges that leave each vertex.
    edges: Vec<Vec<Edge>>,
    description: Description,
}

impl Topology {
    /// Checks that `links` are possible and connect all `ranks`.
    pub fn new(ranks: usize, links: impl IntoIterator<Item = Link>) -> Result<Self> {
        Ok(Self::checked(ranks, links.into_iter().collect())?)
    }

    fn checked(ranks: usize, links: Vec<Link>) -> Result<Self, Fault> {
        if !(1..=Fingerprint::MAX_RANKS).contains(&ranks) {
            let message =
                format!("a topology has 1 to {} ranks, not {ranks}", Fingerprint::MAX_RANKS);
            return Err(Fault { place: Place::Ranks, message });
        }
        let mut edges = vec![Vec::new(); ranks];
        let mut switches = HashMap::new();
        let mut joined = HashSet::new();
        for (index, link @ Link { a, b, .. }) in links.iter().enumerate() {
            let refuse = |fault: String| Fault {
                place: Place::Link(index),
                message: format!("link {index}, between {a} and {b}, {fault}"),
            };
            link.check(ranks).map_err(refuse)?;
            let [from, to] = [a, b].map(|end| match end {
                Node::Rank(rank) => *rank,
                Node::Switch(name) => *switches.entry(name).or_insert_with(|| {
                    edges.push(Vec::new());
                    edges.len() - 1
                }),
            });
            if !joined.insert((from.min(to), from.max(to))) {
                return Err(refuse(
                    "repeats an earlier one; give one with their total speed".into(),
                ));
            }
            edges[from].push(Edge { link: index, reversed: false, from, to });
            edges[to].push(Edge { link: index, reversed: true, from: to, to: from });
        }
        let topology = Self { ranks, links, edges, description: Description::default() };
        match topology.first_unreachable_rank() {
            Some(rank) => {
                let mut message = format!("no path joins rank {rank} to rank 0");
                if let Some(alone) = [0, rank].into_iter().find(|&r| topology.edges[r].is_empty()) {
                    message += &format!(": rank {alone} has no link");
                }
                Err(Fault { place: Place::Ranks, message })
            }
            None => Ok(topology),
        }
    }

    /// A link between every two ranks.
    pub fn fully_connected(ranks: usize, gb_per_s: f64, latency_us: f64) -> Result<Self> {
        let pairs = (0..ranks).flat_map(|a| (a + 1..ranks).map(move |b| (a, b)));
        Self::new(ranks, pairs.map(|(a, b)| Link::new(a, b, gb_per_s, latency_us)))
    }

    /// A link from every rank to one switch.
    pub fn switched(ranks: usize, gb_per_s: f64, latency_us: f64) -> Result<Self> {
        Self::new(ranks, (0..ranks).map(|rank| Link::new(rank, "switch", gb_per_s, latency_us)))
    }

    /// How many ranks it has.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// Its links, in the order given.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// The edges that leave each vertex.
    pub fn edges(&self) -> &[Vec<Edge>] {
        &self.edges
    }

    fn first_unreachable_rank(&self) -> Option<Rank> {
        let mut reached = vec![false; self.edges.len()];
        let mut frontier = vec![0];
        while let Some(vertex) = frontier.pop() {
            if !std::mem::replace(&mut reached[vertex], true) {
                frontier.extend(self.edges[vertex].iter().map(|edge| edge.to));
            }
        }
        (0..self.ranks).find(|&rank| !reached[rank])
    }
}
