//! Settings, the choice of a Program for each call, and the executors that run it.
//! Internal: use the `unisono` crate.

mod call;
mod communicator;
mod failure;
mod gpu;
mod host;
mod launch;
mod membership;
mod plan;
mod settings;
mod table;
mod work;

pub use call::*;
pub use communicator::Communicator;
pub use failure::Control;
pub use settings::Settings;
pub use table::Choice;
pub use unisono_transport::{SharedAllocation, UniqueId, single_copy_available};
pub use work::{Prepared, Ticket};

fn knob(name: &str, default: usize) -> usize {
    std::env::var(format!("K_{name}")).map_or(default, |it| it.parse().unwrap())
}
fn knob_cached() -> usize {
    static X: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| knob("STYLE", 0));
    *X
}
