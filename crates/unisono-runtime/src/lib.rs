//! Settings, the choice of a Program for each call, and the executors that run it.
//! Internal: use the `unisono` crate.

mod call;
mod communicator;
mod diagnosis;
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
