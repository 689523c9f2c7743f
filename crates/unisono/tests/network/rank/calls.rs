//! Calls whose results are checked. A call may fail, but a wrong result is a panic.

use std::ops::Range;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use unisono::{Communicator, Op, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    AllReduce,
    /// An all-reduce that finds the maximum, in a buffer that peers may write to.
    AllMax,
    /// An all-reduce of signed integers.
    AllReduceSigned,
    AllGather,
    ReduceScatter,
    AllToAll,
    Broadcast {
        root: usize,
    },
    Reduce {
        root: usize,
    },
}

/// A collective on `u32`. `count` is the length of one rank's shard, where there are shards.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) kind: Kind,
    pub(crate) count: usize,
}

impl Call {
    pub(crate) const fn all_reduce(count: usize) -> Self {
        Self { kind: Kind::AllReduce, count }
    }

    pub(crate) const fn all_to_all(count: usize) -> Self {
        Self { kind: Kind::AllToAll, count }
    }

    pub(crate) const fn broadcast(count: usize, root: usize) -> Self {
        Self { kind: Kind::Broadcast { root }, count }
    }

    pub(super) fn random(dice: &mut Rng, ranks: usize) -> Self {
        use Kind::*;
        let root = dice.usize(..ranks);
        let rooted = [Broadcast { root }, Reduce { root }];
        let others = [AllReduce, AllMax, AllReduceSigned, AllGather, ReduceScatter, AllToAll];
        let kind = dice.choice([&rooted[..], &others].concat()).unwrap();
        let magnitude = dice.u32(..=18);
        Self { kind, count: dice.usize(1..=1 << magnitude) }
    }

    /// A call that differs from this one, by a little or by a lot.
    pub(super) fn other(self, dice: &mut Rng, ranks: usize) -> Self {
        let random = Self::random(dice, ranks);
        match dice.u8(..3) {
            0 if random.kind != self.kind => random,
            1 if random.kind != self.kind => Self { kind: random.kind, ..self },
            _ => Self { count: self.count + 1, ..self },
        }
    }

    /// Makes the call on the data of `number`, which tells it from the communicator's other calls.
    pub(super) fn make(self, comm: &Communicator, number: usize) -> Result<()> {
        let (rank, ranks, count) = (comm.rank(), comm.ranks(), self.count);
        let data = |rank, positions| data(number, rank, positions);
        let fold = |positions: Range<usize>, operator: fn(u32, u32) -> u32| -> Vec<u32> {
            let all = |at| (0..ranks).map(move |rank| value(number, rank, at));
            positions.map(|at| all(at).fold(0, operator)).collect()
        };
        let gathered = |positions: Range<usize>| -> Vec<u32> {
            (0..ranks).flat_map(|rank| data(rank, positions.clone())).collect()
        };
        let (whole, shard) = (0..ranks * count, rank * count..(rank + 1) * count);

        let mut buffer = data(rank, 0..count);
        let expected = match self.kind {
            Kind::AllReduce => {
                comm.all_reduce(&mut buffer, Op::Sum)?;
                fold(0..count, u32::wrapping_add)
            }
            Kind::AllMax => {
                let mut allocated = comm.allocate(count)?;
                allocated.copy_from_slice(&buffer);
                comm.all_reduce(&mut allocated, Op::Max)?;
                buffer.copy_from_slice(&allocated);
                fold(0..count, u32::max)
            }
            Kind::AllReduceSigned => {
                comm.all_reduce(bytemuck::cast_slice_mut::<_, i32>(&mut buffer), Op::Sum)?;
                fold(0..count, u32::wrapping_add)
            }
            Kind::AllGather => {
                buffer = vec![0; whole.len()];
                comm.all_gather(&data(rank, 0..count), &mut buffer)?;
                gathered(0..count)
            }
            Kind::ReduceScatter => {
                comm.reduce_scatter(&data(rank, whole), &mut buffer, Op::Sum)?;
                fold(shard, u32::wrapping_add)
            }
            Kind::AllToAll => {
                buffer = vec![0; whole.len()];
                comm.all_to_all(&data(rank, whole), &mut buffer)?;
                gathered(shard)
            }
            Kind::Broadcast { root } => {
                comm.broadcast(&mut buffer, root)?;
                data(root, 0..count)
            }
            Kind::Reduce { root } => {
                comm.reduce(&mut buffer, Op::Sum, root)?;
                if rank == root { fold(0..count, u32::wrapping_add) } else { data(rank, 0..count) }
            }
        };
        assert_eq!(first_difference(&buffer, &expected), None, "wrong result of {self:?}");
        Ok(())
    }
}

pub(super) fn send(comm: &Communicator, to: usize, count: usize) -> Result<()> {
    comm.send(&data(count + to, comm.rank(), 0..count), to)
}

pub(super) fn send_allocated(
    comm: &Communicator,
    to: usize,
    count: usize,
    times: usize,
) -> Result<()> {
    let mut buffer = comm.allocate(count)?;
    (0..times).try_for_each(|_| {
        buffer.copy_from_slice(&data(count + to, comm.rank(), 0..count));
        comm.send(&buffer[..], to)?;
        // The NIC must be done with it.
        buffer.fill(0);
        Ok(())
    })
}

pub(super) fn recv(comm: &Communicator, from: usize, count: usize) -> Result<()> {
    let mut buffer = vec![0; count];
    comm.recv(&mut buffer, from)?;
    let expected = data(count + comm.rank(), from, 0..count);
    assert_eq!(first_difference(&buffer, &expected), None, "wrong message from rank {from}");
    Ok(())
}

fn data(number: usize, rank: usize, positions: Range<usize>) -> Vec<u32> {
    positions.map(|position| value(number, rank, position)).collect()
}

fn value(number: usize, rank: usize, position: usize) -> u32 {
    let key = (number as u64) << 40 ^ (rank as u64) << 32 ^ position as u64;
    (key.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

fn first_difference(found: &[u32], expected: &[u32]) -> Option<usize> {
    found.iter().zip(expected).position(|(found, expected)| found != expected)
}
