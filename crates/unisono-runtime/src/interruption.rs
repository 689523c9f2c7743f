//! Lets an interpreter look for its signals while a call waits.

use std::sync::OnceLock;

static HOOK: OnceLock<fn()> = OnceLock::new();

/// Has every thread that waits long call `hook` now and then. It may abort the communicator.
pub fn during_long_waits(hook: fn()) {
    let _ = HOOK.set(hook);
}

pub(crate) fn allow() {
    HOOK.get().into_iter().for_each(|hook| hook());
}
