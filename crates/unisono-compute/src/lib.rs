//! Internal to Unisono: reductions for CPUs and GPUs.
