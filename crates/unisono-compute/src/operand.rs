//! The memory that a fold or a copy reads and writes.

/// One input of a fold.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// The first element, at any alignment.
    pub address: *const u8,
    /// Whether it is stored in the accumulator type rather than the element type.
    pub wide: bool,
    /// Whether a pre-multiplied sum multiplies it by the scalar.
    pub scaled: bool,
}

/// One output of a fold or a copy.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The first element, at any alignment.
    pub address: *mut u8,
    /// Whether it is stored in the accumulator type rather than the element type.
    pub wide: bool,
    /// A hint to write past the caches. A later release store still covers what was written.
    pub streaming: bool,
}

pub(crate) const CACHE_LINE: usize = 64;

impl Target {
    /// The target whose alignment matters most: non-temporal stores need it, others only gain.
    #[inline]
    pub(crate) fn leader(targets: &[Self]) -> Option<&Self> {
        targets.iter().find(|target| target.streaming).or(targets.first())
    }

    /// The distance to the start of a cache line.
    #[inline]
    pub(crate) fn bytes_to_line(&self) -> usize {
        self.address.addr().wrapping_neg() % CACHE_LINE
    }
}
