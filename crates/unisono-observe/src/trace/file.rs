//! A file to which many processes append events, one a line.
//!
//! It is a JSON array that is never closed, which the format allows. There is no file lock,
//! because a stopped rank would hold it and hang the others. Appends rely on `O_APPEND`, and every
//! other write stores the same bytes whoever makes it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use unisono_types::{Error, Result};

use super::clock::{SECOND, Timestamp};

/// The first line: the opening bracket and the version of this layout.
const HEADER: &str = "[{\"ph\":\"M\",\"name\":\"unisono_format\",\"args\":{\"version\":1}},\n";

/// The second line, around the Unix time in seconds from which the file's times count.
const ORIGIN: (&str, &str) =
    ("{\"ph\":\"M\",\"name\":\"unisono_origin\",\"args\":{\"unix_time\":", "}},\n");

/// What follows every event, and occurs nowhere else.
pub(super) const EVENT_END: &str = ",\n";

const BLOCK: usize = 4096;

pub(super) struct TraceFile {
    path: PathBuf,
    appender: File,
    /// The same file without `O_APPEND`, under which Linux ignores the offset of a write.
    editor: File,
}

impl TraceFile {
    /// Opens or creates the file, and returns it with the moment that its times count from.
    pub(super) fn open(path: &Path) -> Result<(Self, Timestamp)> {
        match Self::open_if_ours(path) {
            Ok(Some(opened)) => Ok(opened),
            Ok(None) => Err(Error::invalid_argument(format!(
                "`{}` exists and is not a trace from this version of Unisono; remove it or trace \
                 to another path",
                path.display()
            ))),
            Err(cause) => Err(Error::system(format!("open the trace `{}`", path.display()), cause)),
        }
    }

    fn open_if_ours(path: &Path) -> io::Result<Option<(Self, Timestamp)>> {
        // Merely opening a pipe or a device can disturb it.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(None);
        }
        let appender = File::options().append(true).create(true).open(path)?;
        let editor = File::options().read(true).write(true).open(path)?;
        if appender.metadata()?.ino() != editor.metadata()?.ino() {
            return Err(io::Error::other("it was replaced while being opened"));
        }
        let file = Self { path: path.to_owned(), appender, editor };

        let start = file.read(0, HEADER.len())?;
        if !HEADER.as_bytes().starts_with(&start) {
            return Ok(None);
        }
        if start.len() < HEADER.len() {
            file.editor.write_all_at(HEADER.as_bytes(), 0)?;
        }
        Ok(file.agree_on_origin()?.map(|origin| (file, origin)))
    }

    /// Viewers read times as doubles, which counted from 1970 are too coarse for short spans to
    /// nest. So times count from a recent midnight, on which separate files usually agree too.
    /// Whoever finds no origin appends one, and the first in the file holds.
    fn agree_on_origin(&self) -> io::Result<Option<Timestamp>> {
        const HOUR: u64 = 3600;
        const DAY: u64 = 24 * HOUR;
        let (before, after) = ORIGIN;
        let mut text = self.read(HEADER.len() as u64, BLOCK)?;
        if !text.contains(&b'\n') {
            // The hour keeps times positive on a host whose clock is behind.
            let midnight = (Timestamp::now().0 / SECOND).saturating_sub(HOUR) / DAY * DAY;
            self.append(&format!("{before}{midnight}{after}"))?;
            text = self.read(HEADER.len() as u64, BLOCK)?;
        }
        let parse = |text: &str| {
            let (seconds, _) = text.trim_start().strip_prefix(before)?.split_once(after)?;
            seconds.parse::<u64>().ok()?.checked_mul(SECOND).map(Timestamp)
        };
        Ok(parse(&String::from_utf8_lossy(&text)))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Adds whole events in one write.
    pub(super) fn append(&self, events: &str) -> io::Result<()> {
        let mut appender = &self.appender;
        let written = loop {
            match appender.write(events.as_bytes()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        let start = appender.stream_position()?.saturating_sub(written as u64);
        if start < HEADER.len() as u64 {
            return Err(io::Error::other("the file was emptied while in use"));
        }
        self.erase_torn_event_before(start)?;
        if written < events.len() {
            // The rest cannot follow, because another process may have appended by now.
            return Err(io::Error::other("the disk is full, or the file is at its size limit"));
        }
        Ok(())
    }

    /// A writer that is killed or out of space can leave half an event. Viewers forgive that only
    /// at the end of a file, so whoever appends after it turns it into spaces.
    fn erase_torn_event_before(&self, end: u64) -> io::Result<()> {
        let mut reach = EVENT_END.len() as u64;
        loop {
            let from = end.saturating_sub(reach);
            let tail = self.read(from, (end - from) as usize)?;
            let mut pairs = tail.windows(EVENT_END.len());
            if let Some(at) = pairs.rposition(|pair| pair == EVENT_END.as_bytes()) {
                let whole = at + EVENT_END.len();
                let spaces = vec![b' '; tail.len() - whole];
                return self.editor.write_all_at(&spaces, from + whole as u64);
            }
            if from == 0 {
                return Err(io::Error::other("the file was overwritten while in use"));
            }
            reach = (reach * 2).max(BLOCK as u64);
        }
    }

    /// Up to `length` bytes at `offset`; fewer where the file ends.
    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let mut filled = 0;
        while filled < length {
            match self.editor.read_at(&mut bytes[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }
}
