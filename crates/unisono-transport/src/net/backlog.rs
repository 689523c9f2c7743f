//! The bytes that a connection could not take yet.

use std::collections::VecDeque;
use std::io;

/// What has been sent as far as the sender is concerned, and waits for room in a socket.
#[derive(Default)]
pub(crate) struct Backlog(VecDeque<u8>);

impl Backlog {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Writes `parts` after all that waits, and keeps a copy of what does not fit.
    #[inline]
    pub(crate) fn send(
        &mut self,
        mut write: impl FnMut([&[u8]; 2]) -> io::Result<usize>,
        [head, rest]: [&[u8]; 2],
    ) -> io::Result<()> {
        self.flush(&mut write)?;
        let written = if self.0.is_empty() { write([head, rest])? } else { 0 };
        let in_head = written.min(head.len());
        self.keep([&head[in_head..], &rest[written - in_head..]]);
        Ok(())
    }

    #[inline]
    pub(crate) fn keep(&mut self, parts: [&[u8]; 2]) {
        parts.into_iter().for_each(|part| self.0.extend(part));
    }

    /// Writes what fits, and says how much that was.
    #[inline]
    pub(crate) fn flush(
        &mut self,
        write: impl FnOnce([&[u8]; 2]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.0.is_empty() {
            return Ok(0);
        }
        let written = write(self.0.as_slices().into())?;
        self.0.drain(..written);
        Ok(written)
    }
}
