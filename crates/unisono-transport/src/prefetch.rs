//! Hints that fetch a cache line early. They never fault and change nothing.

/// Fetches a line that is about to be read, or to be written if `WRITE`.
#[inline(always)]
pub(crate) fn prefetch<const WRITE: bool, T>(line: *const T) {
    macro_rules! hint {
        ($instruction:literal) => {
            // SAFETY: a hint, which processors that lack it skip.
            unsafe { std::arch::asm!($instruction, in(reg) line, options(nostack, preserves_flags, readonly)) }
        };
    }
    #[cfg(target_arch = "x86_64")]
    if WRITE {
        hint!("prefetchw [{}]")
    } else {
        hint!("prefetcht0 [{}]")
    }
    #[cfg(target_arch = "aarch64")]
    if WRITE { hint!("prfm pstl1keep, [{}]") } else { hint!("prfm pldl1keep, [{}]") }
}

/// Takes the lines of these bytes back from their readers, ahead of a write.
#[inline(always)]
pub fn claim_lines(start: *const u8, bytes: usize) {
    (0..bytes).step_by(64).for_each(|at| prefetch::<true, _>(start.wrapping_add(at)));
}
