use std::any::TypeId;

use bytemuck::Pod;
use half::{bf16, f16};

use crate::{F8E4M3, F8E5M2, named_enum};

named_enum! {
    /// The element types that can be reduced, numbered as in NCCL.
    #[non_exhaustive]
    pub enum DataType: "element type" {
        /// `i8`
        I8 = "i8",
        /// `u8`
        U8 = "u8",
        /// `i32`
        I32 = "i32",
        /// `u32`
        U32 = "u32",
        /// `i64`
        I64 = "i64",
        /// `u64`
        U64 = "u64",
        /// IEEE half precision.
        F16 = "f16",
        /// `f32`
        F32 = "f32",
        /// `f64`
        F64 = "f64",
        /// bfloat16.
        Bf16 = "bf16",
        /// 8-bit floating point with 4 exponent bits and no infinity.
        F8E4M3 = "f8e4m3",
        /// 8-bit floating point with 5 exponent bits.
        F8E5M2 = "f8e5m2",
    }
}

impl DataType {
    /// Bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::F8E4M3 | Self::F8E5M2 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        !matches!(self, Self::I8 | Self::U8 | Self::I32 | Self::U32 | Self::I64 | Self::U64)
    }

    /// The type that partial results are kept in: f32 for the smaller floats, otherwise itself.
    pub const fn accumulator(self) -> Self {
        if self.is_float() && self.size() < 4 { Self::F32 } else { self }
    }
}

/// A Rust type that can be reduced. It cannot be implemented outside Unisono.
pub trait Element: Pod + Send + Sync + sealed::Sealed {
    /// Its name at run time.
    const DATA_TYPE: DataType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($rust:ty => $name:ident),+) => {
        $(impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DATA_TYPE: DataType = DataType::$name;
        })+

        impl DataType {
            /// The element type that `T` is, if it is one.
            #[inline]
            pub fn of<T: 'static>() -> Option<Self> {
                $(if TypeId::of::<T>() == TypeId::of::<$rust>() {
                    return Some(Self::$name);
                })+
                None
            }
        }
    };
}

elements!(
    i8 => I8, u8 => U8, i32 => I32, u32 => U32, i64 => I64, u64 => U64,
    f16 => F16, f32 => F32, f64 => F64, bf16 => Bf16, F8E4M3 => F8E4M3, F8E5M2 => F8E5M2
);
