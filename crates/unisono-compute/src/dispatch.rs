//! Compiles the kernel for each instruction set, and picks one for a type and an operator.

use unisono_types::{DataType, Error, Operator, Result};

use crate::format::{Bf16, F8E4M3, F8E5M2, F16, Format};
use crate::kernel::Fold;
use crate::{Simd, isa};

pub(crate) type Kernel = unsafe fn(&Fold<'_>);

/// The kernels of one instruction set. Each is a function of its own, so that a short fold does not
/// pay for the set-up of the others. They are as unsafe as [`Fold::run`].
trait Kernels {
    /// Any fold.
    unsafe fn general<F: Format>(fold: &Fold<'_>);
    /// A sum with no wide operand.
    unsafe fn plain<F: Format>(fold: &Fold<'_>);
    /// A plain sum of two sources.
    unsafe fn pair<F: Format, const TARGETS: usize>(fold: &Fold<'_>);
}

macro_rules! kernels {
    ($isa:ty, $(#[$attribute:meta])+) => {
        impl Kernels for $isa {
            $(#[$attribute])+
            unsafe fn general<F: Format>(fold: &Fold<'_>) {
                // SAFETY: the caller vouches for the CPU and the memory.
                unsafe { fold.run::<Self, F, false>() }
            }

            $(#[$attribute])+
            unsafe fn plain<F: Format>(fold: &Fold<'_>) {
                // SAFETY: as above.
                unsafe { fold.run::<Self, F, true>() }
            }

            $(#[$attribute])+
            unsafe fn pair<F: Format, const TARGETS: usize>(fold: &Fold<'_>) {
                // SAFETY: as above.
                unsafe { fold.run_unrolled::<Self, F, 2, TARGETS>() }
            }
        }
    };
}

kernels!(isa::Portable, #[inline(never)]);
#[cfg(target_arch = "x86_64")]
kernels!(isa::Avx2, #[target_feature(enable = "avx2,f16c")]);
#[cfg(target_arch = "x86_64")]
kernels!(isa::Avx512, #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]);

pub(crate) fn choose_kernel(simd: Simd, data_type: DataType, operator: Operator) -> Result<Kernel> {
    match simd {
        #[cfg(target_arch = "x86_64")]
        Simd::Avx512 => choose::<isa::Avx512>(data_type, operator),
        #[cfg(target_arch = "x86_64")]
        Simd::Avx2 => choose::<isa::Avx2>(data_type, operator),
        _ => choose::<isa::Portable>(data_type, operator),
    }
}

fn choose<K: Kernels>(data_type: DataType, operator: Operator) -> Result<Kernel> {
    let sign_matters = matches!(operator, Operator::Max | Operator::Min | Operator::Avg);
    Ok(match data_type {
        DataType::I8 if sign_matters => K::general::<i8>,
        DataType::I32 if sign_matters => K::general::<i32>,
        DataType::I64 if sign_matters => K::general::<i64>,
        DataType::I8 | DataType::U8 => by_operator::<K, u8, false>(operator),
        DataType::I32 | DataType::U32 => by_operator::<K, u32, false>(operator),
        DataType::I64 | DataType::U64 => by_operator::<K, u64, false>(operator),
        DataType::F16 => by_operator::<K, F16, false>(operator),
        DataType::F32 => by_operator::<K, f32, true>(operator),
        DataType::F64 => by_operator::<K, f64, false>(operator),
        DataType::Bf16 => by_operator::<K, Bf16, true>(operator),
        DataType::F8E4M3 => by_operator::<K, F8E4M3, false>(operator),
        DataType::F8E5M2 => by_operator::<K, F8E5M2, false>(operator),
        _ => return Err(Error::unsupported(format!("a CPU cannot reduce {data_type}"))),
    })
}

/// `PAIRS` spends two more kernels on a type that carries most of the world's gradients.
fn by_operator<K: Kernels, F: Format, const PAIRS: bool>(operator: Operator) -> Kernel {
    match operator {
        Operator::Sum | Operator::Avg => sum::<K, F, PAIRS>,
        _ => K::general::<F>,
    }
}

/// # Safety
/// As for [`Fold::run`], and the operator only adds.
unsafe fn sum<K: Kernels, F: Format, const PAIRS: bool>(fold: &Fold<'_>) {
    let Fold { sources, targets, .. } = fold;
    let any_wide = F::SIZE < size_of::<F::Accumulator>()
        && (sources.iter().any(|source| source.wide) || targets.iter().any(|target| target.wide));
    // SAFETY: the caller vouches for the CPU and the memory, and each kernel gets its own case.
    unsafe {
        match (sources.len(), targets.len()) {
            _ if any_wide => K::general::<F>(fold),
            (2, 1) if PAIRS => K::pair::<F, 1>(fold),
            (2, 2) if PAIRS => K::pair::<F, 2>(fold),
            _ => K::plain::<F>(fold),
        }
    }
}
