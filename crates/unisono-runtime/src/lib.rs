//! Internal to Unisono: settings, planning and the executors.
