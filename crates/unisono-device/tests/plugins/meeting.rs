//! An all-gather through files, for threads and processes alike.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use unisono_device::{Island, IslandLibrary, Seat};
use unisono_types::Result;

/// Only a test that is going to fail waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(3));
    }
}

#[derive(Clone)]
pub(crate) struct Meeting {
    stem: PathBuf,
    round: usize,
    pub member: usize,
    pub members: usize,
}

impl Meeting {
    pub(crate) fn new(folder: &Path, name: &str, member: usize, members: usize) -> Self {
        Self { stem: folder.join(name), round: 0, member, members }
    }

    pub(crate) fn all_gather(&mut self, mine: &[u8]) -> Vec<Vec<u8>> {
        self.round += 1;
        let file = |member| self.stem.with_extension(format!("{}-{member}", self.round));
        let draft = self.stem.with_extension(format!("draft-{}", self.member));
        fs::write(&draft, mine).unwrap();
        fs::rename(draft, file(self.member)).unwrap();
        let read = |member| wait_for("a member", || fs::read(file(member)).ok());
        (0..self.members).map(read).collect()
    }

    /// Joins on a thread that then ends, as the runtime does.
    pub(crate) fn join(&mut self, library: &dyn IslandLibrary) -> Result<Box<dyn Island>> {
        let seat = Seat { member: self.member, members: self.members, device: None };
        let join = || library.join(seat, &mut |mine| Ok(self.all_gather(mine)));
        thread::scope(|scope| scope.spawn(join).join().unwrap())
    }
}

/// Runs `work` for each member on a thread of its own.
pub(crate) fn among_threads<T: Send>(members: usize, work: impl Fn(Meeting) -> T + Sync) -> Vec<T> {
    let (folder, work) = (tempfile::tempdir().unwrap(), &work);
    let meetings = (0..members).map(|member| Meeting::new(folder.path(), "all", member, members));
    thread::scope(|scope| {
        let threads: Vec<_> = meetings.map(|meeting| scope.spawn(move || work(meeting))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
