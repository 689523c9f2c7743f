//! Copies to several targets, each at its own alignment.

use unisono_compute::{Target, copy};

use crate::buffer::Buffer;
use crate::{LEVELS, assert_same};

#[test]
fn every_target_gets_exactly_the_bytes() {
    let layouts: [&[(usize, bool)]; 6] = [
        &[],
        &[(3, false)],
        &[(0, true)],
        &[(1, true)],
        &[(16, false), (63, false)],
        &[(48, true), (5, false), (33, true)],
    ];
    for bytes in [0, 1, 63, 1023, 1024, 1087, 8191, 8192, 8193, 8255, 8256, 8320, 40_001] {
        let data: Vec<u64> = (0..bytes as u64).map(|index| index * 7 % 251).collect();
        let mut source = Buffer::new(&data, 1, bytes % 61);
        for &simd in LEVELS.iter() {
            for layout in layouts {
                let blank = |&(offset, _): &(_, _)| Buffer::new(&vec![0xFF; bytes], 1, offset);
                let mut outputs: Vec<_> = layout.iter().map(blank).collect();
                let target = |(output, &(_, streaming)): (&mut Buffer, &(_, _))| Target {
                    address: output.address(),
                    wide: false,
                    streaming,
                };
                let targets: Vec<_> = outputs.iter_mut().zip(layout).map(target).collect();
                // SAFETY: the buffers are separate, and each has `bytes`.
                unsafe { copy(simd, source.address(), &targets, bytes) };
                for output in outputs {
                    assert_same(&output.values(), &data, (simd, bytes, layout));
                }
            }
        }
    }
}

#[test]
fn a_target_just_ahead_of_the_source_within_a_page_gets_every_byte() {
    const PAGES: usize = 5 * 4096;
    let before: Vec<u8> = (0..3 * PAGES).map(|index| (index * 7 % 251) as u8).collect();
    for ahead in [1, 16, 31] {
        for bytes in [2048, 2049, 8192, 17_001] {
            for &simd in LEVELS.iter() {
                let (mut memory, mut expected) = (before.clone(), before.clone());
                let start = memory.as_mut_ptr();
                let address = start.wrapping_add(PAGES + ahead);
                let target = Target { address, wide: false, streaming: false };
                // SAFETY: the two ranges are in the memory, and apart.
                unsafe { copy(simd, start, &[target], bytes) };
                expected.copy_within(..bytes, PAGES + ahead);
                assert!(memory == expected, "{simd:?}, {bytes} bytes, {ahead} ahead");
            }
        }
    }
}
