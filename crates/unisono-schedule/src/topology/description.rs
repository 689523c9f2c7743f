//! What a topology's nodes are. None of it changes a simulation.

use std::collections::HashSet;

use unisono_types::Result;

use super::{Fault, Node, Place, Topology};

/// What a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A rank on a GPU or another accelerator.
    Gpu,
    /// A rank on a CPU core.
    Cpu,
    /// A NUMA node: its memory and its PCI root.
    Numa,
    /// A PCI switch.
    Pci,
    /// The NVSwitches, taken together.
    NvSwitch,
    /// A network card.
    Nic,
    /// The far end of a network port's cable.
    Port,
}

impl Kind {
    /// Every kind, in the order of declaration.
    pub const ALL: [Self; 7] =
        [Self::Gpu, Self::Cpu, Self::Numa, Self::Pci, Self::NvSwitch, Self::Nic, Self::Port];

    /// Its name in a file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Cpu => "cpu",
            Self::Numa => "numa",
            Self::Pci => "pci",
            Self::NvSwitch => "nvswitch",
            Self::Nic => "nic",
            Self::Port => "port",
        }
    }

    fn suits(self, node: &Node) -> bool {
        matches!(self, Self::Gpu | Self::Cpu) == matches!(node, Node::Rank(_))
    }
}

/// What is known about one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// The rank or switch.
    pub node: Node,
    /// What it is.
    pub kind: Option<Kind>,
    /// Words for people, or nothing.
    pub label: String,
}

/// All that a topology says besides its links.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    /// The machine's name, or nothing.
    pub name: String,
    /// What was assumed or left out, a sentence each.
    pub notes: Vec<String>,
    /// Some or all of the nodes.
    pub parts: Vec<Part>,
}

impl Topology {
    /// Attaches `description`, whose parts must be distinct nodes of this topology.
    pub fn described(self, description: Description) -> Result<Self> {
        Ok(self.with_checked(description)?)
    }

    /// What it says besides its links. Parts that say nothing are left out.
    pub fn description(&self) -> &Description {
        &self.description
    }

    pub(super) fn with_checked(mut self, mut description: Description) -> Result<Self, Fault> {
        let linked: HashSet<_> = self.links.iter().flat_map(|link| [&link.a, &link.b]).collect();
        let mut seen = HashSet::new();
        for (index, Part { node, kind, .. }) in description.parts.iter().enumerate() {
            let message = match (node, kind) {
                (&Node::Rank(rank), _) if rank >= self.ranks => {
                    format!("{node} is not one of the {}, which count from 0", self.ranks)
                }
                (Node::Switch(_), _) if !linked.contains(node) => format!("{node} has no link"),
                (_, Some(kind)) if !kind.suits(node) => format!(
                    "{node} cannot be of kind `{}`: `gpu` and `cpu` are for ranks, the rest for \
                     switches",
                    kind.name()
                ),
                _ if !seen.insert(node) => format!("{node} is listed twice"),
                _ => continue,
            };
            return Err(Fault { place: Place::Part(index), message });
        }
        description.parts.retain(|part| part.kind.is_some() || !part.label.is_empty());
        self.description = description;
        Ok(self)
    }
}
