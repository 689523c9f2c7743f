//! Internal to Unisono: reductions for CPUs and GPUs.
//!
//! One generic kernel (`kernel`) is compiled for each instruction set (`isa`) and element format
//! (`format`). The plain scalar reference that they must all match is in `tests/fold/reference.rs`.

mod copy;
mod dispatch;
mod float_mode;
mod format;
mod isa;
mod kernel;
mod lane;
mod minifloat;
mod operand;
mod reducer;
mod simd;
mod span;

pub use copy::copy;
pub use float_mode::StandardFloatMode;
pub use operand::{Source, Target};
pub use reducer::Reducer;
pub use simd::{Simd, cpu_features, is_amd};

/// GPU source of the same arithmetic, with the same bits. It builds on the kernels' `platform.cuh`.
pub const GPU_ARITHMETIC: &str = include_str!("arithmetic.cuh");
