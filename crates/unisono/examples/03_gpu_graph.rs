//! An all-reduce on the GPU, captured once in a graph and launched on new input at each step.
//! Its two ranks share a GPU if there is only one.
//!
//! ```sh
//! cargo run --release --example 03_gpu_graph
//! ```

use unisono::{Communicator, Gpu, Op, Result};

const LEN: usize = 1 << 20;

fn main() -> Result<()> {
    let gpus = [Gpu::open(0)?, Gpu::open(1 % Gpu::count()?)?];
    let ranks = Communicator::builder().local_on(&gpus)?;
    let spawn = |(comm, gpu)| std::thread::spawn(|| run(comm, gpu));
    let threads: Vec<_> = ranks.into_iter().zip(gpus).map(spawn).collect();
    threads.into_iter().try_for_each(|thread| thread.join().expect("a rank panicked"))
}

fn run(comm: Communicator, gpu: Gpu) -> Result<()> {
    let stream = gpu.stream()?;
    let mut values = stream.zeros::<f32>(LEN)?;
    let graph = stream.capture(|| comm.all_reduce(&mut values, Op::Sum))?;
    for step in 0..3 {
        values.copy_from_host(&vec![(step + comm.rank()) as f32; LEN])?;
        graph.launch()?;
        let sums = values.to_vec()?;
        println!("rank {} on {}, step {step}: the sum is {}", comm.rank(), gpu.name(), sums[0]);
    }
    Ok(())
}
