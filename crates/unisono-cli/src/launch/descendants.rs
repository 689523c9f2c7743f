//! Finding everything that the ranks started. The launcher adopts orphans, so none can leave.

use std::collections::HashMap;
use std::fs;

use rustix::process::{self, Pid, Signal};

/// Sends `signal` to every process below this one.
pub(super) fn signal(signal: Signal) {
    let mut children = children_by_parent();
    let mut pending = children.remove(&process::getpid()).unwrap_or_default();
    while let Some(pid) = pending.pop() {
        // It may have exited since it was listed.
        let _ = process::kill_process(pid, signal);
        pending.extend(children.remove(&pid).unwrap_or_default());
    }
}

fn children_by_parent() -> HashMap<Pid, Vec<Pid>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in pids.filter_map(|entry| parse_pid(entry.file_name().to_str()?)) {
        let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
        if let Some(parent) = parent_in(&String::from_utf8_lossy(&stat)) {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// Reads `PID (NAME) STATE PARENT ...`, where the name may hold any character.
fn parent_in(stat: &str) -> Option<Pid> {
    parse_pid(stat.rsplit_once(')')?.1.split_whitespace().nth(1)?)
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&pid| pid > 0)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_name_cannot_pose_as_the_parent() {
        assert_eq!(parent_in("70 (a) S 1 (b) R 42 70 70 0"), Pid::from_raw(42));
    }
}
