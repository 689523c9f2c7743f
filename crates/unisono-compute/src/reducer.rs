//! Picks the kernel for a CPU, an element type and an operator.

use unisono_types::{DataType, Error, Operator, Result};

use crate::float_mode::StandardFloatMode;
use crate::format::{Bf16, F8E4M3, F8E5M2, F16, Format};
use crate::kernel::Fold;
use crate::{Simd, Source, Target, isa};

type Kernel = unsafe fn(&Fold<'_>);

/// A reduction that is ready to run.
#[derive(Clone, Copy, Debug)]
pub struct Reducer {
    kernel: Kernel,
    operator: Operator,
    is_float: bool,
    /// What a complete result is divided by.
    divisor: usize,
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
        let divisor = if operator == Operator::Avg { ranks } else { 1 };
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

fn choose_kernel(simd: Simd, data_type: DataType, operator: Operator) -> Result<Kernel> {
    let sign_matters = matches!(operator, Operator::Max | Operator::Min | Operator::Avg);
    Ok(match data_type {
        DataType::I8 if sign_matters => compiled::<i8, false>(simd),
        DataType::I32 if sign_matters => compiled::<i32, false>(simd),
        DataType::I64 if sign_matters => compiled::<i64, false>(simd),
        DataType::I8 | DataType::U8 => specialised::<u8>(simd, operator),
        DataType::I32 | DataType::U32 => specialised::<u32>(simd, operator),
        DataType::I64 | DataType::U64 => specialised::<u64>(simd, operator),
        DataType::F16 => specialised::<F16>(simd, operator),
        DataType::F32 => specialised::<f32>(simd, operator),
        DataType::F64 => specialised::<f64>(simd, operator),
        DataType::Bf16 => specialised::<Bf16>(simd, operator),
        DataType::F8E4M3 => specialised::<F8E4M3>(simd, operator),
        DataType::F8E5M2 => specialised::<F8E5M2>(simd, operator),
        _ => return Err(Error::unsupported(format!("a CPU cannot reduce {data_type}"))),
    })
}

fn specialised<F: Format>(simd: Simd, operator: Operator) -> Kernel {
    match operator {
        Operator::Sum | Operator::Avg => compiled::<F, true>(simd),
        _ => compiled::<F, false>(simd),
    }
}

fn compiled<F: Format, const SUM: bool>(simd: Simd) -> Kernel {
    macro_rules! kernel {
        ($name:ident, $isa:ty $(, $features:literal)?) => {{
            $(#[target_feature(enable = $features)])?
            #[inline(never)]
            unsafe fn $name<F: Format, const SUM: bool>(fold: &Fold<'_>) {
                // SAFETY: the caller vouches for the CPU and the memory.
                unsafe { fold.run::<$isa, F, SUM>() }
            }
            $name::<F, SUM>
        }};
    }
    match simd {
        #[cfg(target_arch = "x86_64")]
        Simd::Avx512 => kernel!(fold_avx512, isa::Avx512, "avx512f,avx512bw,avx512dq,avx512vl"),
        #[cfg(target_arch = "x86_64")]
        Simd::Avx2 => kernel!(fold_avx2, isa::Avx2, "avx2,f16c"),
        _ => kernel!(fold_portable, isa::Portable),
    }
}
