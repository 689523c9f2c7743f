//! Sizes and offsets that do not fit in 32 bits.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use unisono::{Layout, Op};

use crate::harness::{Member, Setup};
use crate::oracle::pattern;

fn bytes(rank: usize, len: usize) -> Vec<u8> {
    pattern(rank, len).into_iter().map(|value| value as u8).collect()
}

/// Runs two ranks, while no other such test takes gibibytes. One may need far longer than the
/// other to get that memory, so they are patient.
fn run_alone(setup: Setup, body: impl Fn(&Member) + Sync) {
    static MEMORY: Mutex<()> = Mutex::new(());
    let _alone = MEMORY.lock().unwrap_or_else(PoisonError::into_inner);
    let patience = Duration::from_secs(setup.afford(60, 10, 10));
    setup.run(2, |outer| {
        let builder = setup.builder(outer.rank).timeout(patience);
        body(&outer.in_communicator(builder.join(&outer.new_id(), outer.rank, 2).unwrap()));
    });
}

pub(crate) fn more_than_two_gibibytes(setup: Setup) {
    const LEN: usize = (1 << 31) + 5;
    /// The data repeats after a prime number of bytes, so no wrapped offset finds the same.
    const PERIOD: usize = 4_194_301;

    run_alone(setup, |member| {
        let blocks = || (0..LEN).step_by(PERIOD).map(|start| (start, PERIOD.min(LEN - start)));
        let periods = [0, 1].map(|rank| bytes(rank, PERIOD));
        let sum: Vec<_> =
            periods[0].iter().zip(&periods[1]).map(|(a, b)| a.wrapping_add(*b)).collect();

        let mut buffer = member.zeros(LEN);
        blocks().for_each(|(start, len)| buffer.write(start, &periods[member.rank][..len]));
        member.complete(member.comm.all_reduce(&mut *buffer, Op::Sum));
        for (start, len) in blocks() {
            let found = buffer.read(start..start + len);
            member.expect(&format!("from byte {start}"), &found, &sum[..len]);
        }
    });
}

pub(crate) fn an_offset_past_four_gibibytes(setup: Setup) {
    run_alone(setup, |member| {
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
