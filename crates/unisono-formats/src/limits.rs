//! How large a file may be. Each limit is checked before the work that it bounds is done.

use unisono_schedule::Schedule;

use crate::ScheduleFile;
use crate::reserved::check_own_name;

/// The longest file that is read. Whoever opens one need read only a byte more than this.
pub const MAX_FILE_BYTES: usize = 256 << 20;
/// The most ranks in a file.
pub const MAX_RANKS: usize = 4096;
/// In one buffer of one rank.
pub(crate) const MAX_CHUNKS: usize = 1 << 20;
/// Of all ranks together: output chunks, and also a foreign file's steps plus the chunks they touch.
pub(crate) const MAX_WORK: usize = 1 << 22;
const MAX_NAME_BYTES: usize = 255;

pub(crate) fn check_length(bytes: usize) -> Result<(), String> {
    match bytes {
        ..=MAX_FILE_BYTES => Ok(()),
        _ => Err(format!("a schedule file has at most {} MiB", MAX_FILE_BYTES >> 20)),
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        Err(format!("a name has 1 to {MAX_NAME_BYTES} bytes, not {}", name.len()))
    } else if name.contains(char::is_control) {
        Err("a name cannot hold control characters".into())
    } else {
        Ok(())
    }
}

pub(crate) fn check_ranks(ranks: usize) -> Result<(), String> {
    match ranks {
        1..=MAX_RANKS => Ok(()),
        _ => Err(format!("a schedule file has 1 to {MAX_RANKS} ranks, not {ranks}")),
    }
}

/// `chunks` is the number in the larger buffer.
pub(crate) fn check_chunks(ranks: usize, chunks: usize) -> Result<(), String> {
    match MAX_CHUNKS.min(MAX_WORK / ranks.max(1)) {
        most if (1..=most).contains(&chunks) => Ok(()),
        most => Err(format!("with {ranks} ranks, a buffer has 1 to {most} chunks, not {chunks}")),
    }
}

pub(crate) fn check_schedule(Schedule { outline, .. }: &Schedule) -> Result<(), String> {
    check_ranks(outline.ranks)?;
    check_chunks(outline.ranks, outline.most_segments() * outline.pieces)
}

pub(crate) fn check_bytes(least: u64, most: u64) -> Result<(), String> {
    match least <= most {
        true => Ok(()),
        false => Err(format!("no call has at least {least} bytes and at most {most}")),
    }
}

/// Nothing is written that could not be read.
pub(crate) fn check_writable(file: &ScheduleFile) -> Result<(), String> {
    check_own_name(&file.name)?;
    check_bytes(*file.bytes.start(), *file.bytes.end())?;
    file.placements.check()?;
    check_schedule(&file.schedule)
}
