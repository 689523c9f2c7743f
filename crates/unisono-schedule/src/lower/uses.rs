//! Finds the steps that touch a chunk, without a search through a share that may have thousands.

use crate::{Chunk, Operand, Step};

/// Pairs of a chunk and a step that names it, in ascending order.
pub(super) struct Uses(Vec<(Chunk, usize)>);

impl Uses {
    /// Files each step under the `name` of every chunk among its `operands`.
    pub(super) fn new<'a, Operands: IntoIterator<Item = &'a Operand>>(
        steps: &'a [Step],
        operands: impl Fn(&'a Step) -> Operands,
        name: impl Fn(Chunk) -> Chunk,
    ) -> Self {
        let mut uses = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let chunks = operands(step).into_iter().filter_map(Operand::chunk);
            uses.extend(chunks.map(|chunk| (name(chunk), index)));
        }
        uses.sort_unstable();
        Self(uses)
    }

    /// The steps filed under `name`, in the order listed.
    pub(super) fn of(&self, name: Chunk) -> impl Iterator<Item = usize> {
        let first = self.0.partition_point(|&(chunk, _)| chunk < name);
        self.0[first..].iter().take_while(move |&&(chunk, _)| chunk == name).map(|&(_, step)| step)
    }
}
