//! Ends a rank's stay in its job without making the caller wait.

use std::mem::ManuallyDrop;

use unisono_transport::spawn_quietly;

/// Runs `leave` on a thread of its own. Without a thread, what it holds is never dropped: the rank
/// then stays, which costs its peers a timeout but no data.
pub(crate) fn in_background(leave: impl FnOnce() + Send + 'static) {
    let leave = ManuallyDrop::new(leave);
    let _ = spawn_quietly("unisono-leave", move || ManuallyDrop::into_inner(leave)());
}
