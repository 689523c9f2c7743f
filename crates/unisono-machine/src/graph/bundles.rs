//! The links that GPUs have besides PCIe: NVLink and C2C.

use unisono_schedule::{Kind, Link, Node};

use super::{Graph, NVLINK_LATENCY_US};
use crate::machine::{Bundle, Parent, Target};

/// A GPU spreads its traffic over all of a board's NVSwitches, so they act as one.
const NVSWITCH: &str = "nvswitch";

impl Graph<'_> {
    pub(super) fn add_bundles(&mut self) {
        let mut gpus: Vec<_> = self.machine.gpus().collect();
        gpus.sort_by_key(|(index, _)| self.ranks[index]);
        let mut links: Vec<Link> = Vec::new();
        for (index, gpu) in gpus {
            for (far, bundles) in self.by_far_end(index, &gpu.bundles) {
                let link = total(self.device(index), far, &bundles);
                match links.iter_mut().find(|known| same_ends(known, &link)) {
                    // Both GPUs report it, and only what both can use counts.
                    Some(known) if link.gb_per_s < known.gb_per_s => *known = link,
                    Some(_) => {}
                    None => links.push(link),
                }
            }
        }
        if links.iter().any(|link| link.assumed) {
            self.note("The speed of one NVLink is assumed from the GPU's generation.");
        }
        if links.iter().any(|link| link.b == NVSWITCH.into()) {
            self.part(NVSWITCH.into(), Some(Kind::NvSwitch), String::new());
        }
        for link in links {
            // A link to the CPU takes the place of PCIe, which then carries no data.
            match self.links.iter_mut().find(|known| same_ends(known, &link)) {
                Some(known) => *known = link,
                None => self.links.push(link),
            }
        }
    }

    /// Gathers the bundles of the GPU at `index` by where they lead.
    fn by_far_end(&mut self, index: usize, bundles: &[Bundle]) -> Vec<(Node, Vec<Bundle>)> {
        let machine = self.machine;
        let parent = machine.devices[index].parent;
        let mut groups: Vec<(Node, Vec<Bundle>)> = Vec::new();
        for &bundle in bundles.iter().filter(|bundle| bundle.count > 0) {
            let far = match bundle.to {
                Target::Switch => NVSWITCH.into(),
                Target::Cpu => self.parent(Parent::root(parent.numa)),
                Target::Gpu(address) => match machine.find(machine.host(parent), address) {
                    Some(peer) if peer == index => {
                        self.note(
                            "NVLinks from a GPU to itself are left out: their real ends are not \
                             known.",
                        );
                        continue;
                    }
                    Some(peer) if self.ranks.contains_key(&peer) => self.device(peer),
                    _ => {
                        self.note(&format!("NVLinks to {address} are left out: no GPU is there."));
                        continue;
                    }
                },
            };
            match groups.iter_mut().find(|(known, _)| *known == far) {
                Some((_, group)) => group.push(bundle),
                None => groups.push((far, vec![bundle])),
            }
        }
        groups
    }
}

fn total(gpu: Node, far: Node, bundles: &[Bundle]) -> Link {
    let count: u64 = bundles.iter().map(|bundle| u64::from(bundle.count)).sum();
    let gb_per_s: f64 = bundles.iter().map(|it| f64::from(it.count) * it.gb_per_s_each).sum();
    Link {
        label: format!("{count} x {}", bundles[0].technology),
        assumed: bundles.iter().any(|bundle| bundle.assumed),
        ..Link::new(gpu, far, (gb_per_s * 1e3).round() / 1e3, NVLINK_LATENCY_US)
    }
}

fn same_ends(one: &Link, other: &Link) -> bool {
    [(&other.a, &other.b), (&other.b, &other.a)].contains(&(&one.a, &one.b))
}
