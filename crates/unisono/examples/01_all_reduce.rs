//! One process for each rank.
//!
//! ```sh
//! cargo build --release --example 01_all_reduce
//! cargo run --release -- run --ranks 4 -- target/release/examples/01_all_reduce
//! ```

use unisono::{Communicator, Op, Result};

fn main() -> Result<()> {
    let comm = Communicator::from_env()?;
    let mut gradients = vec![comm.rank() as f32; 1 << 20];
    comm.all_reduce(&mut gradients, Op::Avg)?;
    println!("rank {} of {}: the mean is {}", comm.rank(), comm.ranks(), gradients[0]);
    Ok(())
}
