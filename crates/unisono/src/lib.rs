//! Collective communication for any mix of CPUs and GPUs.
