//! Internal to Unisono: rendezvous, shared memory and host channels.
