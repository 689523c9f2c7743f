//! Copies from one source to many targets.

use std::ptr::copy_nonoverlapping;

use crate::isa::{self, Isa, fence_streams};
use crate::operand::CACHE_LINE;
use crate::simd::is_amd;
use crate::{Simd, Target};

/// A piece of the source that stays in the first-level cache until every target has it.
const PIECE: usize = 8 << 10;

/// Below this, the fence costs more than streaming gains.
const SHORTEST_STREAM: usize = 1 << 10;

/// The C library copies less than this without the string instruction.
const SHORTEST_STRING: usize = 2 << 10;

/// Copies `bytes` to every target, fetching the source from memory once. `wide` is ignored.
///
/// # Safety
/// The source is readable and each target writable for `bytes`, and none of them overlap.
#[inline]
pub unsafe fn copy(simd: Simd, source: *const u8, targets: &[Target], bytes: usize) {
    // SAFETY: the caller vouches for the memory, and any pointer is valid for no bytes.
    unsafe {
        match targets {
            [target]
                if !target.streaming && (bytes < SHORTEST_STRING || !stalls(source, target)) =>
            {
                copy_nonoverlapping(source, target.address, bytes)
            }
            _ if bytes < SHORTEST_STREAM => {
                for target in targets {
                    copy_nonoverlapping(source, target.address, bytes);
                }
            }
            _ => copy_in_pieces(simd, source, targets, bytes),
        }
    }
}

/// Whether `memcpy` would crawl. AMD's string instruction is ten times slower or worse where the
/// target lies just ahead of the source within a page, as a block from `malloc` does of staging.
#[inline]
fn stalls(source: *const u8, target: &Target) -> bool {
    (1..32).contains(&(target.address.addr().wrapping_sub(source.addr()) % 4096)) && is_amd()
}

/// # Safety
/// As for [`copy`], and `bytes` is at least a cache line.
unsafe fn copy_in_pieces(simd: Simd, source: *const u8, targets: &[Target], bytes: usize) {
    let simd = if simd.is_available() { simd } else { Simd::best() };
    let (stream_lines, store_lines) = (line_copier::<true>(simd), line_copier::<false>(simd));
    for piece in (0..bytes).step_by(PIECE) {
        for target in targets {
            // Each target cuts at its own cache lines, so that no line is written in two ways.
            let head = target.bytes_to_line();
            let lines_end = bytes - (bytes - head) % CACHE_LINE;
            let start = lines_end.min(head + piece);
            let length = PIECE.min(lines_end - start);
            // SAFETY: all three ranges are within `bytes`, and the middle one is whole lines.
            unsafe {
                if piece == 0 {
                    copy_nonoverlapping(source, target.address, head);
                    let tail = bytes - lines_end;
                    copy_nonoverlapping(source.add(lines_end), target.address.add(lines_end), tail);
                }
                if target.streaming {
                    stream_lines(source.add(start), target.address.add(start), length);
                } else if stalls(source, target) {
                    store_lines(source.add(start), target.address.add(start), length);
                } else {
                    copy_nonoverlapping(source.add(start), target.address.add(start), length);
                }
            }
        }
    }
    if targets.iter().any(|target| target.streaming) {
        fence_streams();
    }
}

/// A function that copies whole cache lines of the target: past the caches if it `STREAMS`, and
/// then without the fence.
fn line_copier<const STREAMS: bool>(simd: Simd) -> unsafe fn(*const u8, *mut u8, usize) {
    macro_rules! copier {
        ($isa:ty $(, $features:literal)?) => {{
            $(#[target_feature(enable = $features)])?
            unsafe fn copy_lines<const STREAMS: bool>(from: *const u8, to: *mut u8, bytes: usize) {
                const WIDTH: usize = <$isa>::BYTES;
                for line in 0..bytes / CACHE_LINE {
                    for register in 0..CACHE_LINE / WIDTH {
                        let at = line * CACHE_LINE + register * WIDTH;
                        // SAFETY: the caller vouches for the CPU and the lines, and fences.
                        unsafe {
                            let loaded = <$isa>::load(from.add(at), WIDTH);
                            if STREAMS {
                                loaded.stream(to.add(at), WIDTH);
                            } else {
                                // The compiler would turn a plain loop back into `memcpy`.
                                loaded.whole().store(to.add(at), WIDTH);
                            }
                        }
                    }
                }
            }
            copy_lines::<STREAMS>
        }};
    }
    match simd {
        #[cfg(target_arch = "x86_64")]
        Simd::Avx512 => copier!(isa::Avx512, "avx512f"),
        #[cfg(target_arch = "x86_64")]
        Simd::Avx2 => copier!(isa::Avx2, "avx2"),
        _ => copier!(isa::Portable),
    }
}
