//! A graph's switches as trees, whose leaves are the ranks.

use std::collections::VecDeque;

use super::view::View;

/// Deeper switches start trees of their own, so that a long chain stays within the page.
const MAX_DEPTH: usize = 10;

/// Every link that has a switch at an end is in exactly one tree.
pub(super) struct Forest {
    pub(super) roots: Vec<usize>,
    /// What hangs from each vertex.
    pub(super) branches: Vec<Vec<Branch>>,
}

#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub(super) link: usize,
    pub(super) vertex: usize,
    /// It is a switch, and this is the place where its own branches are shown.
    pub(super) opens: bool,
}

impl Forest {
    pub(super) fn new(view: &View) -> Self {
        let count = view.vertices.len();
        let mut forest = Self { roots: Vec::new(), branches: vec![Vec::new(); count] };
        let (mut placed, mut used) = (vec![false; count], vec![false; view.ends.len()]);
        for root in view.topology.ranks()..count {
            if std::mem::replace(&mut placed[root], true) {
                continue;
            }
            forest.roots.push(root);
            // Breadth first, so that each switch is as near to the root as it can be.
            let mut queue = VecDeque::from([(root, 1)]);
            while let Some((switch, depth)) = queue.pop_front() {
                for &(link, vertex) in &view.vertices[switch].neighbours {
                    if std::mem::replace(&mut used[link], true) {
                        continue;
                    }
                    let opens = !view.is_rank(vertex) && !placed[vertex] && depth < MAX_DEPTH;
                    if opens {
                        placed[vertex] = true;
                        queue.push_back((vertex, depth + 1));
                    }
                    forest.branches[switch].push(Branch { link, vertex, opens });
                }
            }
        }
        forest
    }
}
