//! A timeline in Chrome's JSON trace-event format, which Perfetto opens.

mod clock;
mod file;
mod json;
mod path;

use std::fmt::{Arguments, Display, Write};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, TryLockError};

use unisono_types::{Rank, Result};

pub use clock::Timestamp;
use file::{EVENT_END, TraceFile};
use json::{Micros, Quoted};

const BATCH_BYTES: usize = 64 << 10;

/// One rank's part of a timeline, shown as a process whose threads are the rank's lanes.
///
/// Events are written in batches: when one is full, on [`Self::flush`], and on drop.
/// After a failed write, which warns, and in a forked child, nothing is written.
pub struct Trace {
    /// Stands for a pid in the file. Real ones repeat between hosts, communicators and runs.
    id: u32,
    origin: Timestamp,
    creator: u32,
    batch: Mutex<Batch>,
}

struct Batch {
    /// `None` once tracing has stopped.
    file: Option<TraceFile>,
    events: String,
}

impl Trace {
    /// Joins the trace at `path`, in which `%h`, `%p` and `%r` stand for host, pid and rank.
    ///
    /// An earlier run's trace is kept and added to. Any other file that is not empty is refused.
    pub fn open(path: &Path, communicator: &str, rank: Rank) -> Result<Self> {
        let (host, pid, now) = (crate::host_name(), std::process::id(), Self::now());
        let (file, origin) = TraceFile::open(&path::expand(path, &host, pid, rank)?)?;
        // Viewers want a positive `i32`; staying above the lanes keeps any from being "main".
        const IDS: std::ops::Range<u64> = 1 << 24..1 << 31;
        let random = RandomState::new().hash_one((&host, pid, now.0));
        let id = (IDS.start + random % (IDS.end - IDS.start)) as u32;

        let batch = Mutex::new(Batch { file: Some(file), events: String::new() });
        let trace = Self { id, origin, creator: pid, batch };
        let name = format!("rank {rank} of {communicator} ({host}:{pid})");
        trace.describe(0, "process_name", "name", Quoted(name));
        trace.describe(0, "process_sort_index", "sort_index", rank);
        // A rank that hangs or is killed before its first batch still appears.
        trace.flush();
        Ok(trace)
    }

    /// The present moment, comparable between hosts and never earlier than the last.
    pub fn now() -> Timestamp {
        Timestamp::now()
    }

    /// Records work that began at `start` and ends now. Spans on one lane must nest.
    pub fn span(&self, lane: usize, category: &'static str, name: impl Display, start: Timestamp) {
        let now = Self::now();
        let (at, length) = (Micros(start.since(self.origin)), Micros(now.since(start)));
        let (category, name) = (Quoted(category), Quoted(name));
        let fields = format_args!(r#""ts":{at},"dur":{length},"cat":{category},"name":{name}"#);
        self.record('X', lane, fields);
    }

    /// Marks the present moment on a lane.
    pub fn instant(&self, lane: usize, name: impl Display) {
        let (at, name) = (Micros(Self::now().since(self.origin)), Quoted(name));
        self.record('i', lane, format_args!(r#""ts":{at},"s":"t","name":{name}"#));
    }

    /// Gives a lane the name that the viewer shows.
    pub fn name_lane(&self, lane: usize, name: impl Display) {
        self.describe(lane, "thread_name", "name", Quoted(name));
        self.describe(lane, "thread_sort_index", "sort_index", lane);
    }

    /// Writes what has been recorded so far.
    pub fn flush(&self) {
        if let Some(mut batch) = self.lock() {
            self.write(&mut batch);
        }
    }

    fn describe(&self, lane: usize, what: &str, key: &str, value: impl Display) {
        let fields = format_args!(r#""name":"{what}","args":{{"{key}":{value}}}"#);
        self.record('M', lane, fields);
    }

    fn record(&self, phase: char, lane: usize, fields: Arguments<'_>) {
        // Viewers take thread 0 to mean none.
        let (id, thread) = (self.id, lane.saturating_add(1));
        // Formatted apart, so that a name that fails or panics leaves no half event in the batch.
        let mut event = String::with_capacity(192);
        if write!(event, r#"{{"ph":"{phase}","pid":{id},"tid":{thread},{fields}}}"#).is_err() {
            return;
        }
        let Some(mut batch) = self.lock().filter(|batch| batch.file.is_some()) else { return };
        batch.events.extend([event.as_str(), EVENT_END]);
        if batch.events.len() >= BATCH_BYTES {
            self.write(&mut batch);
        }
    }

    fn lock(&self) -> Option<MutexGuard<'_, Batch>> {
        match self.batch.try_lock() {
            Ok(batch) => Some(batch),
            // In a forked child, the thread that holds the lock may not exist.
            Err(TryLockError::WouldBlock) if !self.is_forked() => self.batch.lock().ok(),
            Err(_) => None,
        }
    }

    fn write(&self, batch: &mut Batch) {
        if self.is_forked() {
            batch.file = None;
        }
        if let Some(file) = &batch.file
            && !batch.events.is_empty()
            && let Err(cause) = file.append(&batch.events)
        {
            let path = file.path().display();
            crate::log!(Settings, Warn, "tracing has stopped: cannot write `{path}`: {cause}");
            batch.file = None;
        }
        batch.events.clear();
    }

    /// A system call, so it is asked only before waiting or writing.
    fn is_forked(&self) -> bool {
        std::process::id() != self.creator
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.flush();
    }
}
