//! The parts that the vector versions are made of.
//!
//! A kernel is written once, in [`Row`]s, and compiled for each kind of [`Register`]. It is
//! specialised for nothing else: its parameters are branches that the CPU predicts, which costs
//! little time and keeps the build short. Everything is `#[inline(always)]` and no closure touches
//! a register, because only then does the code get the target features of its caller.

mod register;
mod row;
mod tiles;
mod transform;

#[cfg_attr(target_arch = "aarch64", path = "arm.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
pub(crate) mod isa;

pub(crate) use self::register::Register;
pub(crate) use self::row::{Fold, Row};
pub(crate) use self::tiles::{Packer, Unpacker};
pub(crate) use self::transform::transform_across;

/// Asks for the 128 bytes at this distance from the start of `slice`, perhaps past its end.
///
/// The next block usually follows the current one. A CPU fetches ahead only while it is reading,
/// and so would leave the memory idle during the passes that work in the cache.
#[inline(always)]
pub(crate) fn prefetch<T>(slice: &[T], distance: usize) {
    prefetch_line(slice, distance);
    prefetch_line(slice, distance + 64 / size_of::<T>());
}

/// Half as much, so that two passes share the asking: a CPU stalls once a dozen lines are under way.
#[inline(always)]
pub(crate) fn prefetch_line<T>(slice: &[T], distance: usize) {
    isa::prefetch_line(slice.as_ptr().wrapping_add(distance).cast());
}

/// Defines a function that takes a `Simd` before its other arguments, and whose body has that
/// level's [`Register`] as its type parameter. Nothing else may name a register's type.
macro_rules! kernel {
    ($vis:vis fn $name:ident<$register:ident>($($argument:ident: $type:ty),* $(,)?) $body:block) => {
        $vis fn $name(simd: unisono_compute::Simd, $($argument: $type),*) {
            use unisono_compute::Simd;
            use $crate::grouped::vector;

            #[inline(always)]
            fn generic<$register: vector::Register>($($argument: $type),*) $body
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2")]
            fn avx2($($argument: $type),*) {
                generic::<vector::isa::Avx2>($($argument),*)
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
            fn avx512($($argument: $type),*) {
                generic::<vector::isa::Avx512>($($argument),*)
            }
            match if simd.is_available() { simd } else { Simd::Portable } {
                // SAFETY: the CPU has the instructions.
                #[cfg(target_arch = "x86_64")]
                Simd::Avx512 => unsafe { avx512($($argument),*) },
                // SAFETY: as above.
                #[cfg(target_arch = "x86_64")]
                Simd::Avx2 => unsafe { avx2($($argument),*) },
                _ => generic::<vector::isa::Portable>($($argument),*),
            }
        }
    };
}

pub(crate) use kernel;
