//! At the exit, MPI waits for its other processes. A rank that stayed in its job meanwhile would seem
//! to be alive, and keep them waiting in turn.

use std::sync::{Arc, Mutex, Once, Weak};

use unisono_transport::{PerProcess, lock};

use crate::membership::Membership;

static RANKS: PerProcess<Mutex<Vec<Weak<Membership>>>> = PerProcess::new();

/// MPI must have started, since handlers run in the reverse order of their registration.
pub(super) fn leave_at_exit(membership: &Arc<Membership>) {
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler is a plain function.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(leave_all) });
    let mut ranks = lock(RANKS.get());
    ranks.retain(|it| it.strong_count() > 0);
    ranks.push(Arc::downgrade(membership));
}

extern "C" fn leave_all() {
    lock(RANKS.get()).iter().filter_map(Weak::upgrade).for_each(|it| it.endpoint.leave());
}
