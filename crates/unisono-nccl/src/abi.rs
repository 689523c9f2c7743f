//! NCCL's plain types, and the reading and writing of a caller's arguments.

use std::ffi::{c_int, c_uint, c_void};

use unisono_runtime::UniqueId;
use unisono_types::DataType;

use crate::status::{Failure, Outcome};

/// The release of NCCL whose interface this is.
pub(crate) const VERSION: c_int = 23207;
/// What configuration structs are stamped with.
const MAGIC: c_uint = 0xcafe_beef;

/// `cudaStream_t`
pub(crate) type RawStream = *mut c_void;

/// `ncclUniqueId`
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawId(pub(crate) [u8; 128]);

/// The start of every struct that grows with NCCL's versions.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Stamp {
    pub(crate) size: usize,
    magic: c_uint,
    pub(crate) version: c_uint,
}

impl RawId {
    pub(crate) fn parse(&self) -> Outcome<UniqueId> {
        // Programs that rely on `NCCL_COMM_ID` often leave the id blank.
        let agreed = if self.0 == [0; 128] { crate::environment::agreed_id()? } else { None };
        Ok(agreed.map_or_else(|| UniqueId::from_bytes(&self.0), Ok)?)
    }
}

impl Stamp {
    /// Reads the stamp of the struct `name`, which should come from its `initializer`.
    ///
    /// # Safety
    /// `stamped` is null, or starts with as many readable bytes as a stamp has.
    pub(crate) unsafe fn of<T>(stamped: *const T, initializer: &str) -> Outcome<Self> {
        // SAFETY: the caller's struct starts with one.
        let stamp = unsafe { read("the struct", stamped.cast::<Self>())? };
        if stamp.magic != MAGIC || stamp.size < size_of::<Self>() {
            return Err(Failure::argument(format_args!(
                "the struct was not set up with {initializer}"
            )));
        }
        Ok(stamp)
    }

    /// The fields that both the caller's version of the struct and ours have, and else `unset`'s.
    ///
    /// # Safety
    /// `stamped` is as large as this stamp says, and any bits are a valid `T`.
    pub(crate) unsafe fn read_known<T>(self, stamped: *const T, mut unset: T) -> T {
        let known = self.size.min(size_of::<T>());
        // SAFETY: both have that many bytes, and any bits are valid in our structs.
        unsafe { stamped.cast::<u8>().copy_to((&raw mut unset).cast(), known) };
        unset
    }
}

#[inline(always)]
pub(crate) fn data_type(number: c_int) -> Outcome<DataType> {
    use DataType::*;
    const TYPES: [DataType; 12] = [I8, U8, I32, U32, I64, U64, F16, F32, F64, Bf16, F8E4M3, F8E5M2];
    let unknown = || Failure::argument(format_args!("{number} is no ncclDataType_t"));
    TYPES.get(number as usize).copied().ok_or_else(unknown)
}

/// The size of `segments` times `count` elements.
#[inline(always)]
pub(crate) fn bytes(count: usize, segments: usize, data_type: DataType) -> Outcome<usize> {
    let too_many =
        || Failure::argument(format_args!("{count} elements are more than memory holds"));
    count.checked_mul(segments * data_type.size()).ok_or_else(too_many)
}

/// A rank, a count or the like.
#[inline(always)]
pub(crate) fn natural(name: &str, number: c_int) -> Outcome<usize> {
    number
        .try_into()
        .map_err(|_| Failure::argument(format_args!("`{name}` is {number}, which is negative")))
}

pub(crate) fn present<T>(name: &str, pointer: *const T) -> Outcome {
    if pointer.is_null() {
        Err(Failure::argument(format_args!("`{name}` is null")))
    } else {
        Ok(())
    }
}

/// # Safety
/// `pointer` is null, or can be read and holds a `T`.
pub(crate) unsafe fn read<T>(name: &str, pointer: *const T) -> Outcome<T> {
    // SAFETY: the caller's pointer is valid unless it is null.
    present(name, pointer).map(|()| unsafe { pointer.read_unaligned() })
}

/// # Safety
/// `pointer` is null, or can be written.
pub(crate) unsafe fn write<T>(name: &str, pointer: *mut T, value: T) -> Outcome {
    // SAFETY: as in `read`.
    present(name, pointer).map(|()| unsafe { pointer.write_unaligned(value) })
}

/// # Safety
/// `start` is null, or begins `len` aligned elements that last for `'a`.
pub(crate) unsafe fn slice<'a, T>(name: &str, start: *const T, len: usize) -> Outcome<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    // SAFETY: as in `read`.
    present(name, start).map(|()| unsafe { std::slice::from_raw_parts(start, len) })
}
