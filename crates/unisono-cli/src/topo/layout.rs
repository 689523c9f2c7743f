//! Where a picture puts each node.
//!
//! The ranks are in one column. On its left are trees that share no rank, such as the PCI hierarchy.
//! On its right are the switches that join the same ranks again, such as NVSwitches or a network.

use super::forest::Forest;
use super::view::View;

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    pub(super) column: usize,
    /// A parent is between its children's rows.
    pub(super) row: f64,
}

pub(super) fn arrange(view: &View) -> Vec<Cell> {
    let forest = Forest::new(view);
    let mut layout =
        Layout { view, forest: &forest, cells: vec![None; view.vertices.len()], rows: 0 };
    let mut right = Vec::new();
    for &root in &forest.roots {
        if layout.meets_placed_rank(root) {
            right.push(root);
        } else {
            layout.place_left(root, 0);
        }
    }
    let ranks = 0..view.topology.ranks();
    for rank in ranks.clone() {
        if layout.cells[rank].is_none() {
            layout.place_left(rank, 0);
        }
    }
    let middle = layout.cells.iter().flatten().map(|cell| cell.column).max().unwrap_or(0);
    layout.cells[ranks].iter_mut().flatten().for_each(|cell| cell.column = middle);
    for root in right {
        layout.place_right(root, middle);
    }

    let mut cells: Vec<_> = layout.cells.into_iter().map(Option::unwrap_or_default).collect();
    // Switches on the right that serve the same rows would cover each other.
    let mut right: Vec<_> = cells.iter_mut().filter(|cell| cell.column > middle).collect();
    right.sort_by(|a, b| a.column.cmp(&b.column).then(a.row.total_cmp(&b.row)));
    for index in 1..right.len() {
        if right[index - 1].column == right[index].column {
            right[index].row = right[index].row.max(right[index - 1].row + 1.0);
        }
    }
    cells
}

struct Layout<'a> {
    view: &'a View<'a>,
    forest: &'a Forest,
    cells: Vec<Option<Cell>>,
    rows: usize,
}

impl Layout<'_> {
    fn meets_placed_rank(&self, switch: usize) -> bool {
        self.forest.branches[switch].iter().any(|branch| match branch.opens {
            true => self.meets_placed_rank(branch.vertex),
            false => self.view.is_rank(branch.vertex) && self.cells[branch.vertex].is_some(),
        })
    }

    /// Gives each leaf under `vertex` a row of its own, and returns the row of `vertex`.
    fn place_left(&mut self, vertex: usize, column: usize) -> f64 {
        let mut rows = Vec::new();
        for branch in &self.forest.branches[vertex] {
            let new_rank = self.view.is_rank(branch.vertex) && self.cells[branch.vertex].is_none();
            if branch.opens || new_rank {
                rows.push(self.place_left(branch.vertex, column + 1));
            }
        }
        let row = middle_of(&rows).unwrap_or_else(|| {
            self.rows += 1;
            (self.rows - 1) as f64
        });
        self.cells[vertex] = Some(Cell { column, row });
        row
    }

    /// Puts `switch` beyond all that hangs from it.
    fn place_right(&mut self, switch: usize, middle: usize) -> Cell {
        let mut below = Vec::new();
        for branch in &self.forest.branches[switch] {
            if branch.opens {
                below.push(self.place_right(branch.vertex, middle));
            } else if self.view.is_rank(branch.vertex) {
                below.extend(self.cells[branch.vertex]);
            }
        }
        let column = 1 + below.iter().map(|cell| cell.column).max().unwrap_or(middle);
        let rows: Vec<_> = below.iter().map(|cell| cell.row).collect();
        *self.cells[switch].insert(Cell { column, row: middle_of(&rows).unwrap_or(0.0) })
    }
}

fn middle_of(rows: &[f64]) -> Option<f64> {
    let rows = rows.iter().copied();
    Some((rows.clone().reduce(f64::min)? + rows.reduce(f64::max)?) / 2.0)
}
