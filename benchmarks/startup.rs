//! Prints when this rank had joined and passed a barrier, in seconds since 1970. Started by
//! network.py.

use std::time::SystemTime;

use unisono::{Communicator, Result};

fn main() -> Result<()> {
    let comm = Communicator::from_env()?;
    comm.barrier()?;
    let ready = SystemTime::UNIX_EPOCH.elapsed().expect("the clock is set");
    // Ranks that exit would take the cores from those that are still in the first barrier.
    comm.barrier()?;
    println!("{}", ready.as_secs_f64());
    Ok(())
}
