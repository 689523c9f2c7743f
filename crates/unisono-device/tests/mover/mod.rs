//! The mover kernel and its queue.

mod launches;
mod moves;
mod proxy;
mod script;
