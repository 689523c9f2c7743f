//! Writing the pattern to a buffer, and comparing a buffer with it.

use std::ops::{AddAssign, Range};

use bytemuck::{bytes_of, cast_slice, cast_slice_mut};
use unisono::{Element, Result};

use super::memory::Memory;
use super::number::Float;
use super::pattern::{Origin, PERIOD, Pattern};

/// A run of results is allowed the error of so many more typical ones.
const SLACK: f64 = 16.0;

/// What one part of a buffer should hold.
pub(super) struct Contents<T> {
    place: Range<usize>,
    /// Repeats until the place is full.
    chunk: Vec<T>,
    mean_square: f64,
}

/// How far results are from the exact ones.
#[derive(Clone, Copy, Default)]
pub(super) struct Deviation {
    pub(super) wrong: usize,
    /// The sums of the squares of the errors and of the exact values, where they may differ.
    errors: f64,
    values: f64,
}

impl Deviation {
    pub(super) fn of_exact(wrong: usize) -> Self {
        Self { wrong, ..Self::default() }
    }

    pub(super) fn relative_error(self) -> f64 {
        if self.values > 0.0 { (self.errors / self.values).sqrt() } else { 0.0 }
    }
}

impl AddAssign for Deviation {
    fn add_assign(&mut self, other: Self) {
        self.wrong += other.wrong;
        self.errors += other.errors;
        self.values += other.values;
    }
}

impl<T: Element> Contents<T> {
    /// The origin's data from position `start` on, for a buffer in memory `M`.
    pub(super) fn new<M: Memory<T>>(
        pattern: &Pattern,
        origin: Origin,
        start: usize,
        place: Range<usize>,
    ) -> Self {
        let chunk = pattern.elements(origin, start, place.len().min(M::CHUNK));
        Self { chunk, place, mean_square: pattern.mean_square(origin) }
    }

    /// Contents in which every bit is wrong.
    pub(super) fn poison(&self) -> Self {
        let mut chunk = self.chunk.clone();
        cast_slice_mut::<T, u8>(&mut chunk).iter_mut().for_each(|byte| *byte = !*byte);
        Self { place: self.place.clone(), chunk, ..*self }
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

    /// Where the norm of the error in a period exceeds `bound` times that of the values, all of that
    /// period's elements are wrong.
    pub(super) fn deviation(
        &self,
        memory: &impl Memory<T>,
        float: Float,
        bound: f64,
    ) -> Result<Deviation> {
        let value = |element: &T| float.value(bytes_of(element));
        let exact: Vec<_> = self.chunk.iter().take(PERIOD).map(value).collect();
        let mut deviation = Deviation::default();
        for (start, expected) in self.chunks() {
            for period in memory.read(start..start + expected.len())?.chunks(PERIOD) {
                let pairs = period.iter().map(value).zip(&exact);
                let errors: f64 = pairs.map(|(found, exact)| (found - exact).powi(2)).sum();
                let values: f64 = exact[..period.len()].iter().map(|it| it * it).sum();
                // A few sums may happen to be small, though their terms and so their errors are not.
                let is_wrong = errors > bound.powi(2) * (values + SLACK * self.mean_square);
                deviation +=
                    Deviation { wrong: if is_wrong { period.len() } else { 0 }, errors, values };
            }
        }
        Ok(deviation)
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
    use super::super::number::Format;
    use super::super::operation::Reduction;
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
    fn an_error_beyond_the_bound_is_caught_in_its_period() {
        let mut pattern = Pattern::new(DataType::F32, Some(Reduction::Sum), 3, 0);
        pattern.is_normal = true;
        let Format::Float(float) = Format::of(DataType::F32) else { unreachable!() };
        let contents = Contents::new::<HostMemory<f32>>(&pattern, Origin::AllRanks, 0, 0..LEN);
        let mut memory = HostMemory::heap(LEN).unwrap();
        contents.write(&mut memory).unwrap();
        memory.part_mut(0..LEN).iter_mut().for_each(|it| *it *= 1.1);
        let deviation = contents.deviation(&memory, float, 0.11).unwrap();
        assert!(deviation.wrong == 0 && (deviation.relative_error() - 0.1).abs() < 1e-4);
        memory.part_mut(0..LEN)[PERIOD..PERIOD + 128].fill(0.0);
        memory.part_mut(0..LEN)[LEN - 1] = f32::NAN;
        assert_eq!(contents.deviation(&memory, float, 0.11).unwrap().wrong, PERIOD + 5);
    }

    #[test]
    fn an_output_that_nobody_wrote_is_wrong_throughout() {
        let (contents, mut memory) = sums();
        contents.poison().write(&mut memory).unwrap();
        assert_eq!(contents.count_wrong(&memory).unwrap(), LEN);
    }
}
