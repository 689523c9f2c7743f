//! Internal to Unisono: GPU runtimes, loaded at run time.
