//! The declarations of `unisono_codec.h`.

use std::ffi::{CStr, c_char, c_void};

use unisono_types::{DataType, Error, Result};

pub(super) const VERSION: u32 = 1;
pub(super) const ENTRY: &str = "unisonoCodecPlugin";

type Status = i32;
const OK: Status = 0;

pub(super) const ALL_TYPES: u32 = 7;

/// The header's bit for a type, or 0.
pub(super) fn type_bit(data_type: DataType) -> i32 {
    match data_type {
        DataType::F32 => 1,
        DataType::F16 => 2,
        DataType::Bf16 => 4,
        _ => 0,
    }
}

#[repr(C)]
pub(super) struct ErrorText([u8; 512]);

/// Makes one of the calls that return a status.
pub(super) fn checked(call: impl FnOnce(&mut ErrorText) -> Status) -> Result<()> {
    let mut error = ErrorText([0; _]);
    let status = call(&mut error);
    if status == OK {
        return Ok(());
    }
    let text = CStr::from_bytes_until_nul(&error.0).map_or(&error.0[..], CStr::to_bytes);
    Err(Error::invalid_argument(match String::from_utf8_lossy(text).trim() {
        "" => format!("its plugin returned the status {status}, and no reason"),
        reason => reason.into(),
    }))
}

pub(super) type Text = *const c_char;

/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn string(text: Text) -> Option<String> {
    // SAFETY: the caller vouches for a pointer that is not null.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

#[repr(C)]
pub(super) struct Parameters {
    pub size: u32,
    pub context: *mut c_void,
    pub flag: unsafe extern "C" fn(*mut c_void, Text, i32) -> i32,
    pub integer: unsafe extern "C" fn(*mut c_void, Text, i64, i64, i64) -> i64,
    pub number: unsafe extern "C" fn(*mut c_void, Text, f64, f64, f64) -> f64,
    pub choice: unsafe extern "C" fn(*mut c_void, Text, *const Text) -> i32,
    pub text: unsafe extern "C" fn(*mut c_void, Text, Text) -> Text,
    pub refuse: unsafe extern "C" fn(*mut c_void, Text, Text),
    pub remark: unsafe extern "C" fn(*mut c_void, Text, Text),
}

#[repr(C)]
pub(super) struct Traits {
    pub size: u32,
    pub types: u32,
    pub is_lossless: i32,
    pub varies_in_length: i32,
    pub memory_words: u32,
    pub memory_slots: u32,
    pub gpu_source: Text,
}

/// A plugin's `UnisonoCodec *`.
pub(super) type Handle = *mut c_void;

pub(super) type Entry = unsafe extern "C" fn() -> *const Table;
pub(super) type Create =
    unsafe extern "C" fn(&Parameters, &mut Traits, &mut Handle, &mut ErrorText) -> Status;
pub(super) type EncodedLen = unsafe extern "C" fn(Handle, i32, usize) -> usize;
pub(super) type Encode = unsafe extern "C" fn(
    Handle,
    i32,
    *const u8,
    usize,
    *const f32,
    *mut u8,
    &mut usize,
    &mut ErrorText,
) -> Status;
pub(super) type Decode = unsafe extern "C" fn(
    Handle,
    *const u8,
    usize,
    *mut f32,
    i32,
    *mut u8,
    usize,
    &mut ErrorText,
) -> Status;
pub(super) type DecodeAndAdd = unsafe extern "C" fn(
    Handle,
    *const u8,
    usize,
    *mut f32,
    *mut f32,
    usize,
    &mut ErrorText,
) -> Status;
pub(super) type ErrorBound = unsafe extern "C" fn(Handle, *const f32, usize, *const f32) -> f64;
pub(super) type Destroy = unsafe extern "C" fn(Handle);

#[repr(C)]
pub(super) struct Table {
    pub size: u32,
    pub version: u32,
    pub create: Option<Create>,
    pub encoded_len: Option<EncodedLen>,
    pub encode: Option<Encode>,
    pub decode: Option<Decode>,
    pub decode_and_add: Option<DecodeAndAdd>,
    pub error_bound: Option<ErrorBound>,
    pub destroy: Option<Destroy>,
}

const _: () =
    assert!(size_of::<Table>() == 64, "a longer table needs a loader that takes this one too");
