//! The start of a frame of varying length, which says how long it is and where its blocks are.

use unisono_types::{Error, Result};

use super::{Format, HEAD_BYTES, padded, words};
use crate::BLOCK_LEN;

impl Format {
    /// As much of `room` as the frame in it says that it has.
    pub(super) fn stated<'a>(&self, room: &'a [u8], count: usize) -> Result<&'a [u8]> {
        match room.first_chunk() {
            Some(&head) if self.varies => Ok(&room[..self.stated_bytes(head, count)?]),
            _ => Ok(room),
        }
    }

    /// Checks the words that no block's check covers: the frame's length and the zeros.
    pub(super) fn check_directory(&self, room: &[u8], count: usize) -> Result<()> {
        let (frame, start) = (self.stated(room, count)?, self.directory_bytes(count));
        let pairs = frame[HEAD_BYTES..start].as_chunks().0;
        let (entries, zeros) = pairs.split_at(count.div_ceil(BLOCK_LEN));
        let blocks: usize = entries.iter().map(|&entry| padded(words(entry)[1])).sum();
        if start + blocks != frame.len() || zeros.iter().any(|&pair| words(pair) != [0, 0]) {
            return Err(self.damaged("its directory does not add up"));
        }
        Ok(())
    }

    /// Checks that the directory's words can reach all of a frame of `count` values.
    pub(super) fn check_reach(&self, count: usize) -> Result<()> {
        if self.varies && u32::try_from(self.bytes(count)).is_err() {
            let name = &self.configured.name;
            let message =
                format!("a frame of {name} must stay below 4 GiB, and {count} values may not");
            return Err(Error::unsupported(message));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use unisono_types::DataType;

    use crate::{Configured, Format, factory};

    #[test]
    fn only_a_varying_frame_is_limited_to_32_bits() {
        let reaches = |name, count| {
            let configured = Configured::new(name, &factory(name).unwrap(), Vec::new(), None);
            Format::new(&configured.unwrap(), DataType::F32).unwrap().check_reach(count).is_ok()
        };
        assert!(reaches("dietgpu", 1 << 29) && !reaches("dietgpu", 1 << 30));
        assert!(reaches("taco", 1 << 40));
    }
}
