//! The processes above this one.
//!
//! A launcher's variables are inherited by all below it, also through another launcher. What tells
//! the inner one from the outer is how far up its variables reach.

use std::fs;

use super::environment::Environment;

/// This process's parent, then that one's parent and so on, as far as they can be seen.
pub(super) fn ancestors() -> impl Iterator<Item = u32> {
    let parent_of = |pid: &u32| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    // A process id that is reused during the walk could close a circle.
    const DEEPEST: usize = 64;
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent_of)
        .take_while(|&pid| pid != 0)
        .take(DEEPEST)
}

/// How many of the nearest ancestors were started with the values that `own` has for `names`.
/// The next one set them.
pub(super) fn inheritors(own: &Environment, names: &[&str]) -> usize {
    let has_the_same = |pid: &u32| {
        let entries = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        Environment::parse(&entries, 0).describe(names) == own.describe(names)
    };
    ancestors().take_while(has_the_same).count()
}
