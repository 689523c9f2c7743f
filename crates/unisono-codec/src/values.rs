//! A block of values, of one of the types that codecs take.

use half::{bf16, f16};
use unisono_types::DataType;

macro_rules! block {
    ($(#[$meta:meta])* $name:ident $($mut:ident)?, $cast:ident, $from_raw:ident, $pointer:ty) => {
        $(#[$meta])*
        #[derive(Debug)]
        #[non_exhaustive]
        pub enum $name<'a> {
            /// The only kind that a lossy codec meets.
            F32(&'a $($mut)? [f32]),
            /// Half precision.
            F16(&'a $($mut)? [f16]),
            /// bfloat16.
            Bf16(&'a $($mut)? [bf16]),
        }

        impl<'a> $name<'a> {
            /// Their type.
            pub fn data_type(&self) -> DataType {
                match self {
                    Self::F32(_) => DataType::F32,
                    Self::F16(_) => DataType::F16,
                    Self::Bf16(_) => DataType::Bf16,
                }
            }

            /// How many there are.
            pub fn count(&self) -> usize {
                match self {
                    Self::F32(values) => values.len(),
                    Self::F16(values) => values.len(),
                    Self::Bf16(values) => values.len(),
                }
            }

            /// Their bytes.
            pub fn into_bytes(self) -> &'a $($mut)? [u8] {
                match self {
                    Self::F32(values) => bytemuck::$cast(values),
                    Self::F16(values) => bytemuck::$cast(values),
                    Self::Bf16(values) => bytemuck::$cast(values),
                }
            }

            /// # Safety
            /// As for a slice of `count` elements of `data_type`, which is one of the three.
            pub(crate) unsafe fn at(address: $pointer, data_type: DataType, count: usize) -> Self {
                // SAFETY: the caller's contract.
                unsafe {
                    match data_type {
                        DataType::F16 => Self::F16(std::slice::$from_raw(address.cast(), count)),
                        DataType::Bf16 => Self::Bf16(std::slice::$from_raw(address.cast(), count)),
                        _ => Self::F32(std::slice::$from_raw(address.cast(), count)),
                    }
                }
            }
        }
    };
}

block! {
    /// What a codec encodes.
    #[derive(Clone, Copy)]
    Values, cast_slice, from_raw_parts, *const u8
}

block! {
    /// What a codec decodes into.
    ValuesMut mut, cast_slice_mut, from_raw_parts_mut, *mut u8
}
