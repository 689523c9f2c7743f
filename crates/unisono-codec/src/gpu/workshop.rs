//! The device memory that a kernel's warps work in.

use super::job::frame_flags;
use crate::{BLOCK_LEN, Format};

/// The size of a `Workshop`, and what the warps' scratch is aligned to.
pub(super) const WORKSHOP_BYTES: usize = 128;

/// The constants of `code_alone` for one format.
#[derive(Clone, Copy, Debug)]
pub struct Alone {
    /// Its `FLAGS`.
    pub flags: u8,
    /// What each warp needs.
    pub scratch_bytes: usize,
}

impl Alone {
    /// For a kernel whose only coder is that of `format`.
    pub fn new(format: &Format) -> Self {
        let has_spare = format.coded_type != format.data_type || format.memory_words != 0;
        let spare = if has_spare { BLOCK_LEN * size_of::<f32>() } else { 0 };
        let room = if format.varies { format.bytes(BLOCK_LEN) } else { 0 };
        let scratch_bytes = (spare + room).next_multiple_of(WORKSHOP_BYTES);
        Self { flags: frame_flags(format), scratch_bytes }
    }
}

/// What a kernel's `Workshop` starts as. The warps' scratch follows it. `report` is the device
/// address of the word for [`Damage::from_report`](super::Damage::from_report).
pub fn workshop(report: u64) -> [u8; WORKSHOP_BYTES] {
    let mut bytes = [0; WORKSHOP_BYTES];
    bytes[..size_of::<u64>()].copy_from_slice(&report.to_le_bytes());
    bytes
}
