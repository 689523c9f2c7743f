//! The codecs that one kernel is compiled for, and the memory that it needs for them.

use std::fmt::Write;

use unisono_types::{DataType, Error, Result};

use super::job::frame_flags;
use crate::{BLOCK_LEN, Configured, Format};

const HEADERS: [(&str, &str); 8] = [
    ("alone.cuh", include_str!("alone.cuh")),
    ("block.cuh", include_str!("block.cuh")),
    ("codec.cuh", include_str!("codec.cuh")),
    ("coders.cuh", include_str!("coders.cuh")),
    ("elements.cuh", include_str!("elements.cuh")),
    ("frames.cuh", include_str!("frames.cuh")),
    ("job.cuh", include_str!("job.cuh")),
    ("transcode.cuh", include_str!("transcode.cuh")),
];

/// The size of a `Workshop`, and what the warps' scratch is aligned to.
const WORKSHOP_BYTES: usize = 128;
const MAX_CODERS: usize = 256;
/// Far more than any useful codec needs, and few enough for the fields of a job.
const MAX_BYTES_PER_VALUE: usize = 256;

/// A *coder* is one codec's source for one type. A lossy codec has one for all its formats.
#[derive(Clone, Debug)]
pub struct Coders {
    /// A format that each serves.
    formats: Vec<Format>,
    /// For the longest block of any.
    room_bytes: usize,
    sources: String,
}

impl Coders {
    /// Fails if a codec has no GPU source.
    pub fn new(formats: &[Format]) -> Result<Self> {
        let mut coders = Self { formats: Vec::new(), room_bytes: 0, sources: String::new() };
        for format in formats {
            if coders.position(format).is_none() {
                coders.add(format)?;
            }
        }
        let count = coders.formats.len();
        if !(1..=MAX_CODERS).contains(&count) {
            let message = format!("a kernel takes 1 to {MAX_CODERS} codecs, not {count}");
            return Err(Error::invalid_argument(message));
        }
        let names: Vec<_> = (0..count).map(|index| format!("source_{index}::Coder")).collect();
        let (names, room, scratch) = (names.join(", "), coders.room_bytes, coders.scratch_bytes());
        _ = writeln!(
            coders.sources,
            "#define CODERS {names}\n\
             namespace unisono::frames {{\n\
             constexpr u32 ROOM_BYTES = {room}, SCRATCH_BYTES = {scratch};\n\
             }}"
        );
        Ok(coders)
    }

    /// The names and texts of the headers that `frames.cuh`, which is one of them, brings in.
    pub fn headers(&self) -> Vec<(&str, &str)> {
        [&HEADERS[..], &[("sources.cuh", &self.sources)]].concat()
    }

    /// What each warp needs for `transcode`.
    pub fn scratch_bytes(&self) -> usize {
        BLOCK_LEN * (2 * size_of::<f32>() + size_of::<u16>()) + self.room_bytes
    }

    pub(super) fn position(&self, format: &Format) -> Option<usize> {
        let serves =
            |it: &Format| it.coded_type == format.coded_type && it.configured == format.configured;
        self.formats.iter().position(serves)
    }

    pub(super) fn format(&self, coder: usize) -> &Format {
        &self.formats[coder]
    }

    fn add(&mut self, format: &Format) -> Result<()> {
        let Configured { name, codec, .. } = &format.configured;
        let lacks = |what| Error::unsupported(format!("the codec {name} {what}"));
        let source = codec.gpu_source().ok_or_else(|| lacks("has no GPU source"))?;
        let block_bytes = format.bytes(BLOCK_LEN);
        if (block_bytes / BLOCK_LEN).max(format.memory_words * 4) > MAX_BYTES_PER_VALUE {
            return Err(lacks("takes too many bytes for each value to run on a GPU"));
        }
        let value = match format.coded_type {
            DataType::F16 => "Half",
            DataType::Bf16 => "BFloat",
            _ => "float",
        };
        let index = self.formats.len();
        _ = writeln!(
            self.sources,
            "namespace unisono::source_{index} {{\nnamespace codec {{\n\
             #line 1 \"{name}.cuh\"\n{source}\n}}\n\
             #line 1 \"coder.cuh\"\nusing Element = {value};\n{}}}",
            include_str!("coder.cuh")
        );
        self.room_bytes = self.room_bytes.max(block_bytes.next_multiple_of(WORKSHOP_BYTES));
        self.formats.push(format.clone());
        Ok(())
    }
}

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
