//! An island of two processes, the first of which has two members.

use std::path::Path;

use unisono_device::{Library, Seat};
use unisono_stand_ins::libraries;
use unisono_types::Result;

use crate::devices::{Member, each, eventually};
use crate::{assert_passes, bench, child, load, role, unused};

const MEMBERS: usize = 3;

/// Members meet through files in `folder`.
fn run(folder: &Path, library: Library, number: usize) -> Result<()> {
    let mut round = 0;
    let mut all_gather = |mine: &[u8]| {
        round += 1;
        let file = |member| folder.join(format!("{library}-{round}-{member}"));
        let draft = file(number).with_extension("draft");
        std::fs::write(&draft, mine).and_then(|()| std::fs::rename(&draft, file(number))).unwrap();
        eventually(|| (0..MEMBERS).all(|member| file(member).exists()));
        Ok((0..MEMBERS).map(|member| std::fs::read(file(member)).unwrap()).collect())
    };
    let device = &unused(library, 1)[0];
    let seat = Seat { member: number, members: MEMBERS, device: Some(device.runtime.clone()) };
    let island = load(library, device).join(seat, &mut all_gather)?;
    Member { bench: bench(device), island, number, members: MEMBERS }.conform()
}

#[test]
fn every_library_conforms_between_processes() {
    let run_all = |folder: &Path, members: &[usize]| {
        for (library, _) in libraries() {
            each(members, |_, &member| run(folder, library, member).unwrap());
        }
    };
    if let Some(folder) = role() {
        return run_all(folder.as_ref(), &[1]);
    }
    let folder = tempfile::tempdir().unwrap();
    let other = child(folder.path().to_str().unwrap()).spawn().unwrap();
    run_all(folder.path(), &[0, 2]);
    assert_passes(other);
}
