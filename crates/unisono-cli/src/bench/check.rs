//! Writing the pattern to a buffer, and comparing a buffer with it.

use std::ops::Range;

use bytemuck::{bytes_of, cast_slice, cast_slice_mut};
use unisono::{Element, Result};

use super::memory::Memory;
use super::pattern::{Origin, Pattern};

/// What one part of a buffer should hold.
pub(super) struct Contents<T> {
    place: Range<usize>,
    /// Repeats until the place is full.
    chunk: Vec<T>,
}

impl<T: Element> Contents<T> {
    /// The origin's data from position `start` on, for a buffer in memory `M`.
    pub(super) fn new<M: Memory<T>>(
        pattern: &Pattern,
        origin: Origin,
        start: usize,
        place: Range<usize>,
    ) -> Self {
        Self { chunk: pattern.elements(origin, start, place.len().min(M::CHUNK)), place }
    }

    /// Contents in which every bit is wrong.
    pub(super) fn poison(&self) -> Self {
        let mut chunk = self.chunk.clone();
        cast_slice_mut::<T, u8>(&mut chunk).iter_mut().for_each(|byte| *byte = !*byte);
        Self { place: self.place.clone(), chunk }
    }

    pub(super) fn write(&self, memory: &mut impl Memory<T>) -> Result<()> {
        self.chunks().try_for_each(|(start, elements)| memory.write(start, elements))
    }

    pub(super) fn count_wrong(&self, memory: &impl Memory<T>) -> Result<usize> {
        let mut wrong = 0;
        for (start, expected) in self.chunks() {
            let found = memory.read(start..start + expected.len())?;
            if cast_slice::<T, u8>(&found) != cast_slice::<T, u8>(expected) {
                let pairs = found.iter().zip(expected);
                wrong += pairs.filter(|&(a, b)| bytes_of(a) != bytes_of(b)).count();
            }
        }
        Ok(wrong)
    }

    fn chunks(&self) -> impl Iterator<Item = (usize, &[T])> {
        let starts = self.place.clone().step_by(self.chunk.len().max(1));
        starts.map(|start| (start, &self.chunk[..self.chunk.len().min(self.place.end - start)]))
    }
}

#[cfg(test)]
mod tests {
    use unisono::DataType;

    use super::super::memory::HostMemory;
    use super::super::operation::Reduction;
    use super::super::pattern::PERIOD;
    use super::*;

    const LEN: usize = 3 * PERIOD + 5;

    fn sums() -> (Contents<f32>, HostMemory<f32>) {
        let pattern = Pattern::new(DataType::F32, Some(Reduction::Sum), 3, 0);
        let contents = Contents::new::<HostMemory<f32>>(&pattern, Origin::AllRanks, 0, 0..LEN);
        let mut memory = HostMemory::heap(LEN).unwrap();
        contents.write(&mut memory).unwrap();
        assert_eq!(contents.count_wrong(&memory).unwrap(), 0);
        (contents, memory)
    }

    #[test]
    fn one_flipped_bit_is_caught_anywhere() {
        let (contents, mut memory) = sums();
        for (earlier, position) in [0, PERIOD - 1, PERIOD, LEN - 1].into_iter().enumerate() {
            let element = &mut memory.part_mut(0..LEN)[position];
            *element = f32::from_bits(element.to_bits() ^ 1);
            assert_eq!(contents.count_wrong(&memory).unwrap(), earlier + 1);
        }
    }

    #[test]
    fn a_misplaced_tile_is_caught() {
        let (contents, mut memory) = sums();
        memory.part_mut(0..LEN).copy_within(0..4096, 4096);
        assert_eq!(contents.count_wrong(&memory).unwrap(), 4096);
    }

    #[test]
    fn an_output_that_nobody_wrote_is_wrong_throughout() {
        let (contents, mut memory) = sums();
        contents.poison().write(&mut memory).unwrap();
        assert_eq!(contents.count_wrong(&memory).unwrap(), LEN);
    }
}
