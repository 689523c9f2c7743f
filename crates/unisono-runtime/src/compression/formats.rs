//! The kinds of frame that one call may use.

use std::ops::Index;

use unisono_codec::Format;
use unisono_schedule::Access;
use unisono_types::DataType;

/// For each scope, the frames of the element type and those of the accumulator's.
pub(crate) struct Formats {
    pub(crate) data_type: DataType,
    all: Option<Box<[[Option<Format>; 2]; 2]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FormatIndex {
    scope: u8,
    wide: bool,
}

impl FormatIndex {
    pub(crate) fn of(access: &Access) -> Option<Self> {
        Some(Self { scope: access.codec?, wide: access.wide })
    }
}

impl Formats {
    pub(super) fn new(data_type: DataType, all: [[Option<Format>; 2]; 2]) -> Self {
        let has_any = all.iter().flatten().any(Option::is_some);
        Self { data_type, all: has_any.then(|| Box::new(all)) }
    }

    /// The bytes that hold `len` values as any frame, or as elements of up to `widest` bytes.
    pub(crate) fn room(&self, len: usize, widest: usize) -> usize {
        let formats = self.all.iter().flat_map(|all| all.iter().flatten().flatten());
        let used = formats.filter(|format| format.data_type.size() <= widest);
        used.map(|format| format.bytes(len)).fold(len * widest, usize::max)
    }
}

impl Index<FormatIndex> for Formats {
    type Output = Format;

    fn index(&self, FormatIndex { scope, wide }: FormatIndex) -> &Format {
        let format =
            self.all.as_ref().and_then(|all| all[usize::from(scope)][usize::from(wide)].as_ref());
        format.expect("a call gets only codecs that take its types")
    }
}
