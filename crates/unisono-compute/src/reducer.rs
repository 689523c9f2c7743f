//! Reductions on the host.

use unisono_types::{DataType, Error, Operator, Result};

use crate::dispatch::{Kernel, choose_kernel};
use crate::float_mode::StandardFloatMode;
use crate::kernel::Fold;
use crate::{Simd, Source, Target};

/// A reduction that is ready to run.
#[derive(Clone, Copy, Debug)]
pub struct Reducer {
    kernel: Kernel,
    operator: Operator,
    is_float: bool,
    /// What a complete result is divided by.
    divisor: u32,
}

impl Reducer {
    /// Prepares to reduce over `ranks` ranks.
    ///
    /// Fails if the CPU lacks `simd`, the operator does not take the type, or `ranks` is no number
    /// of ranks.
    #[inline]
    pub fn new(simd: Simd, data_type: DataType, operator: Operator, ranks: usize) -> Result<Self> {
        if !simd.is_available() {
            return Err(Error::unsupported(format!(
                "this CPU cannot run {simd} code; the best that it has is {}",
                Simd::best()
            )));
        }
        if !operator.accepts(data_type) {
            return Err(Error::invalid_argument(format!(
                "operator `{operator}` takes integers, but the element type is {data_type}"
            )));
        }
        if ranks == 0 || u32::try_from(ranks).is_err() {
            return Err(Error::invalid_argument(format!(
                "a reduction takes 1 to {} ranks, not {ranks}",
                u32::MAX
            )));
        }
        let kernel = choose_kernel(simd, data_type, operator)?;
        let divisor = if operator == Operator::Avg { ranks as u32 } else { 1 };
        Ok(Self { kernel, operator, is_float: data_type.is_float(), divisor })
    }

    /// Writes the left fold of `count` elements of `sources` to every target.
    ///
    /// All arithmetic is in the accumulator type, whatever the thread's floating-point mode. A
    /// pre-multiplied sum first multiplies the `scaled` sources by the element `scalar_bits`. An
    /// average is divided only if this fold `completes` it. Any NaN is written as the canonical
    /// one. With no source, nothing is written.
    ///
    /// # Safety
    /// Each source is readable and each target writable for `count` elements of its width. A target
    /// overlaps nothing else, except that it may be exactly a source of the same width.
    #[inline]
    pub unsafe fn fold(
        &self,
        sources: &[Source],
        targets: &[Target],
        count: usize,
        scalar_bits: u64,
        completes: bool,
    ) {
        let divisor = if completes { self.divisor } else { 1 };
        let fold = Fold { sources, targets, count, operator: self.operator, scalar_bits, divisor };
        let _mode = if self.is_float { StandardFloatMode::enter() } else { None };
        // SAFETY: `new` checked the CPU, and the caller vouches for the memory.
        unsafe { (self.kernel)(&fold) }
    }
}
