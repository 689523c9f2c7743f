//! The declarations of `unisono_island.h`.

use std::ffi::{CStr, c_char, c_void};

use unisono_types::{Collective, DataType, Operator};

pub(super) const VERSION: u32 = 1;
pub(super) const ENTRY: &str = "unisonoIslandPlugin";

pub(super) type Status = i32;
pub(super) const OK: Status = 0;
pub(super) const FAILED: Status = 1;
pub(super) const UNSUPPORTED: Status = 2;
pub(super) const PEER_LOST: Status = 3;
pub(super) const ABORTED: Status = 4;

/// The header's numbers for a collective, a type and an operator, if a plugin may be asked for that.
pub(super) fn numbers(
    collective: Collective,
    data_type: DataType,
    operator: Operator,
) -> Option<[i32; 3]> {
    let is_valid = if collective.reduces() {
        operator.accepts(data_type)
    } else {
        (data_type, operator) == (DataType::U8, Operator::Sum)
    };
    let operator = match operator {
        // A call has no room for its scalar.
        Operator::PreMulSum => return None,
        Operator::BitAnd | Operator::BitOr | Operator::BitXor => operator as i32 - 1,
        _ => operator as i32,
    };
    is_valid.then_some([collective as i32, data_type as i32, operator])
}

#[repr(C)]
pub(super) struct ErrorText {
    pub text: [u8; 512],
}

impl ErrorText {
    pub(super) const EMPTY: Self = Self { text: [0; 512] };

    pub(super) fn read(&self) -> String {
        let text = CStr::from_bytes_until_nul(&self.text).map_or(&self.text[..], CStr::to_bytes);
        String::from_utf8_lossy(text).trim().to_owned()
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Call {
    pub collective: i32,
    pub data_type: i32,
    pub operator: i32,
    pub root: i32,
    pub count: u64,
    pub input: usize,
    pub output: usize,
    pub reserved: [u64; 3],
}

const _: () = assert!(size_of::<Call>() == 64, "built plugins step through arrays of this size");

#[repr(C)]
pub(super) struct Seat {
    pub size: u32,
    pub member: i32,
    pub members: i32,
    pub device: i32,
    pub context: *mut c_void,
    pub all_gather: unsafe extern "C" fn(*mut c_void, *const u8, usize, *mut u8) -> Status,
}

/// A plugin's `UnisonoIsland *`.
pub(super) type Handle = *mut c_void;

pub(super) type Entry = unsafe extern "C" fn() -> *const Table;
pub(super) type Join = unsafe extern "C" fn(&Seat, &mut Handle, &mut ErrorText) -> Status;
pub(super) type Offers = unsafe extern "C" fn(Handle, i32, i32, i32) -> i32;
pub(super) type Perform =
    unsafe extern "C" fn(Handle, *const Call, usize, usize, &mut ErrorText) -> Status;
pub(super) type Check = unsafe extern "C" fn(Handle, &mut ErrorText) -> Status;
pub(super) type End = unsafe extern "C" fn(Handle);

#[repr(C)]
pub(super) struct Table {
    pub size: u32,
    pub version: u32,
    pub description: *const c_char,
    pub platform: *const c_char,
    pub join: Option<Join>,
    pub offers: Option<Offers>,
    pub perform: Option<Perform>,
    pub check: Option<Check>,
    pub abort: Option<End>,
    pub destroy: Option<End>,
}

const _: () =
    assert!(size_of::<Table>() == 72, "a longer table needs a loader that takes this one too");
