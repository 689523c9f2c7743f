//! Ranks as threads of one process: a ring exchange, and a reduction in the background.
//!
//! ```sh
//! cargo run --release --example 02_threads
//! ```

use unisono::{Communicator, Op, Result};

fn main() -> Result<()> {
    let ranks = Communicator::local(4)?;
    let threads: Vec<_> = ranks.into_iter().map(|comm| std::thread::spawn(|| run(comm))).collect();
    threads.into_iter().try_for_each(|thread| thread.join().expect("a rank panicked"))
}

fn run(comm: Communicator) -> Result<()> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    let (next, previous) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);

    // In a group, every rank may send first without waiting for its neighbour.
    let (outgoing, mut incoming) = ([rank as u64], [0u64]);
    comm.group(|g| {
        g.send(&outgoing, next);
        g.recv(&mut incoming, previous);
    })?;

    let reduction =
        comm.start(vec![incoming[0]; 1 << 20], |g, data| g.all_reduce(data, Op::Sum))?;
    println!("rank {rank} got {} and is free to work while the sum is under way", incoming[0]);
    let sums = reduction.wait()?;
    println!("rank {rank}: the sum is {}", sums[0]);
    Ok(())
}
