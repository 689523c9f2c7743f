//! Buffers that show an access outside them.

use std::ptr::null_mut;

/// A multiple of any page's size.
const GUARD_BYTES: usize = 1 << 16;
const FILLER: u8 = 0xa5;

/// Its last aligned vector is followed by memory that faults, and all else around it is filler.
pub(crate) struct Guarded {
    mapping: *mut u8,
    /// The accessible part, which follows the first guard.
    open_bytes: usize,
    start: usize,
    len: usize,
}

impl Guarded {
    pub(crate) fn new(contents: &[u8]) -> Self {
        Self::misaligned(contents, 0)
    }

    /// Starts `offset` bytes after a multiple of 16.
    pub(crate) fn misaligned(contents: &[u8], offset: usize) -> Self {
        let vectors = (offset + contents.len()).next_multiple_of(16);
        let open_bytes = (vectors + 1).next_multiple_of(GUARD_BYTES);
        let (whole, start) = (open_bytes + 2 * GUARD_BYTES, open_bytes - vectors + offset);
        // SAFETY: all is within the new mapping.
        unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let mapping = libc::mmap(null_mut(), whole, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            let open = mapping.byte_add(GUARD_BYTES);
            assert_eq!(libc::mprotect(open, open_bytes, libc::PROT_READ | libc::PROT_WRITE), 0);
            let open = std::slice::from_raw_parts_mut(open.cast::<u8>(), open_bytes);
            open.fill(FILLER);
            open[start..][..contents.len()].copy_from_slice(contents);
            Self { mapping: mapping.cast(), open_bytes, start, len: contents.len() }
        }
    }

    /// Full of what no program should count on.
    pub(crate) fn junk(len: usize, random: &mut fastrand::Rng) -> Self {
        let mut contents = vec![0; len];
        random.fill(&mut contents);
        Self::new(&contents)
    }

    pub(crate) fn address(&self) -> *mut u8 {
        self.mapping.wrapping_add(GUARD_BYTES + self.start)
    }

    /// Panics if anything around them was written.
    #[track_caller]
    pub(crate) fn contents(&self) -> &[u8] {
        // SAFETY: this part of the mapping can be read.
        let open =
            unsafe { std::slice::from_raw_parts(self.mapping.add(GUARD_BYTES), self.open_bytes) };
        let (before, rest) = open.split_at(self.start);
        let (contents, after) = rest.split_at(self.len);
        let is_untouched = |part: &[u8]| part.iter().fold(0, |any, it| any | it ^ FILLER) == 0;
        assert!(is_untouched(before), "a write before the start of a buffer");
        assert!(is_untouched(after), "a write after the end of a buffer");
        contents
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.mapping.cast(), self.open_bytes + 2 * GUARD_BYTES) };
    }
}
