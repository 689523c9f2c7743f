//! Reading a machine from sysfs. Any file may be missing or unreadable, as in containers and guests.

mod cpus;
mod devices;
mod network;

use std::fs;
use std::path::{Path, PathBuf};

use crate::machine::Machine;

pub(crate) fn scan(root: &Path) -> Machine {
    let mut machine = Machine::default();
    cpus::scan(root, &mut machine);
    let cards = devices::scan(root, &mut machine);
    network::scan(root, &cards, &mut machine);
    machine
}

/// The trimmed text of `folder`'s file called `name`, unless there is none.
pub(crate) fn read(folder: &Path, name: &str) -> Option<String> {
    let text = fs::read_to_string(folder.join(name)).ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn number<T: std::str::FromStr>(folder: &Path, name: &str) -> Option<T> {
    read(folder, name)?.parse().ok()
}

/// The names in `folder` with the places that they stand for, `eth2` before `eth10`.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        Some((entry.file_name().into_string().ok()?, entry.path().canonicalize().ok()?))
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by_cached_key(|(name, _)| (name.len(), name.clone()));
    found
}
