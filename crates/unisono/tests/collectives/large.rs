//! Sizes and offsets that do not fit in 32 bits.

use std::sync::{Mutex, PoisonError};

use unisono::{Layout, Op};

use crate::harness::Setup;
use crate::oracle::pattern;

fn bytes(rank: usize, len: usize) -> Vec<u8> {
    pattern(rank, len).into_iter().map(|value| value as u8).collect()
}

pub(crate) fn more_than_two_gibibytes(setup: Setup) {
    const LEN: usize = (1 << 31) + 5;
    /// The data repeats after a prime number of bytes, so no wrapped offset finds the same.
    const PERIOD: usize = 4_194_301;
    static MEMORY: Mutex<()> = Mutex::new(());

    let _one_at_a_time = MEMORY.lock().unwrap_or_else(PoisonError::into_inner);
    setup.run(2, |member| {
        let blocks = || (0..LEN).step_by(PERIOD).map(|start| (start, PERIOD.min(LEN - start)));
        let periods = [0, 1].map(|rank| bytes(rank, PERIOD));
        let sum: Vec<_> =
            periods[0].iter().zip(&periods[1]).map(|(a, b)| a.wrapping_add(*b)).collect();

        // Filling this much can take one rank far longer than the other.
        let patient = std::time::Duration::from_secs(60);
        member.in_new_job(
            |builder| builder.timeout(patient),
            |member| {
                let mut buffer = member.zeros(LEN);
                blocks().for_each(|(start, len)| buffer.write(start, &periods[member.rank][..len]));
                member.complete(member.comm.all_reduce(&mut *buffer, Op::Sum));
                for (start, len) in blocks() {
                    let found = buffer.read(start..start + len);
                    member.expect(&format!("from byte {start}"), &found, &sum[..len]);
                }
                drop(buffer);
                member.meet();
            },
        );
    });
}

pub(crate) fn an_offset_past_four_gibibytes(setup: Setup) {
    setup.run(2, |member| {
        let rank = member.rank;
        let mut buffer = member.zeros::<u8>((1 << 32) + (4 << 20));
        for count in [5, 1_000_003] {
            // Cut to 32 bits, the far offset would lie in the zeros below the near one.
            let (counts, offsets) = ([count; 2], [(1 << 32) + 3, 2 << 20]);
            let layout = Layout::with_offsets(&counts, &offsets);
            for (to, offset) in offsets.into_iter().enumerate() {
                buffer.write(offset, &bytes(2 * rank + to, count));
            }
            member.complete(member.comm.all_to_all_v_in_place(&mut *buffer, layout));
            for (from, offset) in offsets.into_iter().enumerate() {
                let found = buffer.read(offset..offset + count);
                member.expect("all-to-all-v", &found, &bytes(2 * from + rank, count));
            }
            member.complete(member.comm.all_gather_v_in_place(&mut *buffer, layout));
            for (from, offset) in offsets.into_iter().enumerate() {
                let found = buffer.read(offset..offset + count);
                member.expect("all-gather-v", &found, &bytes(3 * from, count));
            }
            member.expect("below the segments", &buffer.read(0..2 << 20), &vec![0; 2 << 20]);
        }
    });
}
