//! The mover kernel and its queue.

mod launches;
mod moves;
pub(crate) mod proxy;
mod script;
