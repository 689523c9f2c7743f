//! Lowered Programs, run together on a model that finds every race, whatever the timing.

mod algorithms;
mod contract;
mod fault;
mod job;
mod memory;
mod model;
mod mutants;
mod shapes;
mod value;
