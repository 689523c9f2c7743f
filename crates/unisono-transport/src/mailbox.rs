//! A one-way queue of messages between two ranks: a ring of cache lines, each with its own flag.
//!
//! A message is a fingerprint followed by a payload. Since flag and data share a line, a small
//! message costs one cache miss. Every line is rewritten on every lap, and its flag is its position
//! in the stream, so a stale line is never taken for a fresh one, also when positions wrap.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Release};

use unisono_types::Fingerprint;

use crate::prefetch::prefetch;
use crate::sync::{AtomicU32, AtomicU64, UnsafeCell};

const LINE_BYTES: usize = 56;
const HEADER_BYTES: usize = size_of::<Fingerprint>();
const FIRST_LINE_BYTES: usize = LINE_BYTES - HEADER_BYTES;
/// A receiver keeps back the credit for less than this share of its ring. A round takes at most
/// half, so its sender always finds room in the end.
const UNPUBLISHED_SHARE: u32 = 4;
/// How many lines of the next message [`Receiver::peek`] looks at.
const POLLED_LINES: u32 = 2;

#[repr(C, align(64))]
pub(crate) struct Line {
    /// Lower half: the position after this line. Upper half: how much the writer has released of
    /// the opposite mailbox, which saves its peer from reading [`Credit`] when traffic is two-way.
    pub(crate) flag: AtomicU64,
    pub(crate) bytes: UnsafeCell<[u8; LINE_BYTES]>,
}

/// The position up to which the receiver is done with messages, and with all they point to,
/// counted from the start.
#[repr(C, align(128))]
pub(crate) struct Credit(pub(crate) AtomicU32);

/// Lines taken by a message with this many bytes of payload.
#[inline]
pub const fn lines_for(payload: usize) -> u32 {
    (HEADER_BYTES + payload).div_ceil(LINE_BYTES) as u32
}

/// The largest payload that fits in this many lines, at least one.
pub const fn payload_capacity(lines: usize) -> usize {
    lines * LINE_BYTES - HEADER_BYTES
}

/// Whether `position` is at or past `mark`, allowing for wrap.
#[inline]
fn reached(position: u32, mark: u32) -> bool {
    position.wrapping_sub(mark) as i32 >= 0
}

#[derive(Clone, Copy)]
pub(crate) struct Ring {
    credit: NonNull<Credit>,
    lines: NonNull<Line>,
    mask: u32,
}

// SAFETY: the memory is shared by design; flags and credit order all access to the bytes.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    /// The memory must outlive both ends, and `len` must be a power of two.
    pub(crate) unsafe fn new(credit: NonNull<Credit>, lines: NonNull<Line>, len: usize) -> Self {
        Self { credit, lines, mask: len as u32 - 1 }
    }

    /// Positions start a lap and a line before they wrap. So every job crosses the wrap early, and
    /// each line is written before a blank flag could pass for a fresh one.
    #[inline]
    fn start(&self) -> u32 {
        u32::MAX - 1 - self.mask
    }

    #[inline]
    fn line(&self, position: u32) -> &Line {
        // SAFETY: the mask keeps the index inside the ring, which is alive by `new`'s contract.
        unsafe { self.lines.add((position & self.mask) as usize).as_ref() }
    }

    #[inline(always)]
    fn write(&self, position: u32, released: u32, fill: impl FnOnce(*mut u8)) {
        let line = self.line(position);
        line.bytes.with_mut(|bytes| fill(bytes.cast()));
        // Pairs with the load in `Receiver::flag`.
        line.flag.store(u64::from(released) << 32 | u64::from(position.wrapping_add(1)), Release);
    }

    #[inline]
    fn credit(&self) -> &AtomicU32 {
        // SAFETY: alive by `new`'s contract.
        unsafe { &self.credit.as_ref().0 }
    }
}

/// The writing end of a mailbox.
pub struct Sender {
    ring: Ring,
    position: u32,
    released: u32,
}

impl Sender {
    pub(crate) fn new(ring: Ring) -> Self {
        let position = ring.start();
        Self { ring, position, released: position }
    }

    /// Where the next message will start.
    #[inline]
    pub fn position(&self) -> u32 {
        self.position
    }

    /// Whether the receiver is done with everything before `mark`, an earlier [`Self::position`].
    #[inline]
    pub fn is_released(&mut self, mark: u32) -> bool {
        // Measured back from the head, so that a mark from long ago is never taken for a future one.
        let age = self.position.wrapping_sub(mark);
        if self.position.wrapping_sub(self.released) > age {
            // Pairs with the store in `Receiver::release`.
            self.note_released(self.ring.credit().load(Acquire).wrapping_add(self.ring.start()));
        }
        self.position.wrapping_sub(self.released) <= age
    }

    /// Whether the receiver is done with everything.
    #[inline]
    pub fn is_all_released(&mut self) -> bool {
        self.is_released(self.position)
    }

    /// Whether `lines` more fit.
    #[inline]
    pub fn has_room(&mut self, lines: u32) -> bool {
        self.is_released(self.position.wrapping_add(lines).wrapping_sub(self.ring.mask + 1))
    }

    /// Takes the credit that came with a message in the opposite direction.
    #[inline]
    pub fn note_released(&mut self, position: u32) {
        if reached(position, self.released) {
            self.released = position;
        }
    }

    /// Writes a message. `released` is [`Receiver::released`] of the opposite mailbox.
    ///
    /// # Safety
    /// [`Self::has_room`] must have allowed its lines, and `payload` must be readable for `len`.
    #[inline(always)]
    pub unsafe fn post(
        &mut self,
        call: Fingerprint,
        released: u32,
        payload: *const u8,
        len: usize,
    ) {
        let mut done = len.min(FIRST_LINE_BYTES);
        // SAFETY: the receiver has released the line, and header and payload fit in it.
        self.ring.write(self.position, released, |to| unsafe {
            to.cast::<Fingerprint>().write_unaligned(call);
            copy_up_to::<FIRST_LINE_BYTES>(payload, to.add(HEADER_BYTES), done);
        });
        let mut position = self.position.wrapping_add(1);
        while done < len {
            let part = (len - done).min(LINE_BYTES);
            // SAFETY: as above, and `done + part <= len`.
            self.ring.write(position, released, |to| unsafe {
                copy_up_to::<LINE_BYTES>(payload.add(done), to, part);
            });
            (done, position) = (done + part, position.wrapping_add(1));
        }
        self.position = position;
    }

    /// Fetches the lines of a later message with `len` bytes, but for those that a waiting
    /// receiver polls and would take back.
    #[inline(always)]
    pub fn claim_ahead(&self, len: usize) {
        for line in 0..lines_for(len) {
            prefetch::<true, _>(self.ring.line(self.position.wrapping_add(POLLED_LINES + line)));
        }
    }
}

/// The reading end of a mailbox.
pub struct Receiver {
    ring: Ring,
    position: u32,
    released: u32,
    published: u32,
}

impl Receiver {
    pub(crate) fn new(ring: Ring) -> Self {
        let position = ring.start();
        Self { ring, position, released: position, published: position }
    }

    /// The next message's fingerprint and the credit that it brings, once its first line is there.
    /// `len` is the payload that is expected.
    #[inline(always)]
    pub fn peek(&self, len: usize) -> Option<(Fingerprint, u32)> {
        if len > FIRST_LINE_BYTES {
            // So that the misses of both lines overlap.
            prefetch::<false, _>(self.ring.line(self.position.wrapping_add(1)));
        }
        let credit = self.flag(self.position)?;
        // SAFETY: the flag says that the line is written, and it stays so until released.
        let read = |bytes: *const [u8; LINE_BYTES]| unsafe {
            bytes.cast::<Fingerprint>().read_unaligned()
        };
        Some((self.ring.line(self.position).bytes.with(read), credit))
    }

    /// Fetches the lines of the next message, which has `len` bytes.
    #[inline(always)]
    pub fn fetch_ahead(&self, len: usize) {
        for line in 0..lines_for(len) {
            prefetch::<false, _>(self.ring.line(self.position.wrapping_add(line)));
        }
    }

    /// Copies out the payload of the message that [`Self::peek`] showed, and steps over it. False
    /// if some of it has yet to arrive.
    ///
    /// # Safety
    /// The payload must be `len` bytes, and `to` writable for them.
    #[inline(always)]
    pub unsafe fn take(&mut self, to: *mut u8, len: usize) -> bool {
        let (ring, mut position) = (self.ring, self.position);
        let mut done = len.min(FIRST_LINE_BYTES);
        // SAFETY: the line holds the header and then this much payload.
        ring.line(position).bytes.with(|from| unsafe {
            copy_up_to::<FIRST_LINE_BYTES>(from.cast::<u8>().add(HEADER_BYTES), to, done);
        });
        while done < len {
            position = position.wrapping_add(1);
            if self.flag(position).is_none() {
                return false;
            }
            let part = (len - done).min(LINE_BYTES);
            // SAFETY: the line belongs to the message, and `done + part <= len`.
            ring.line(position).bytes.with(|from| unsafe {
                copy_up_to::<LINE_BYTES>(from.cast(), to.add(done), part);
            });
            done += part;
        }
        self.position = position.wrapping_add(1);
        true
    }

    /// Gives back every message taken so far. The sender's doorbell must be rung afterwards.
    #[inline]
    pub fn release(&mut self) {
        (self.released, self.published) = (self.position, self.position);
        // Pairs with the load in `Sender::is_released`.
        self.ring.credit().store(self.released.wrapping_sub(self.ring.start()), Release);
    }

    /// Gives back every message taken so far, which must all have been packets, but tells the
    /// sender only now and then: a sender that is short of room watches the credit, which makes
    /// each write of it a cache miss. True if it has been told, and its doorbell must be rung.
    #[inline]
    pub fn release_lazily(&mut self) -> bool {
        self.released = self.position;
        let is_due =
            self.released.wrapping_sub(self.published) > self.ring.mask / UNPUBLISHED_SHARE;
        if is_due {
            self.release();
        }
        is_due
    }

    /// The position of the last release.
    #[inline]
    pub fn released(&self) -> u32 {
        self.released
    }

    #[inline]
    fn flag(&self, position: u32) -> Option<u32> {
        // Pairs with the store in `Ring::write`.
        let flag = self.ring.line(position).flag.load(Acquire);
        (flag as u32 == position.wrapping_add(1)).then_some((flag >> 32) as u32)
    }
}

/// Copies at most `FULL` bytes without calling `memcpy`, which would cost more than the copy.
///
/// # Safety
/// `from` must be readable and `to` writable for `len`, apart from each other, and `len <= FULL <= 64`.
#[inline(always)]
unsafe fn copy_up_to<const FULL: usize>(from: *const u8, to: *mut u8, len: usize) {
    macro_rules! both_ends {
        ($width:literal) => {{
            ptr::copy_nonoverlapping(from, to, $width);
            ptr::copy_nonoverlapping(from.add(len - $width), to.add(len - $width), $width);
        }};
    }
    // SAFETY: every arm stays within the `len` bytes that the caller vouches for.
    unsafe {
        match len {
            _ if len == FULL => ptr::copy_nonoverlapping(from, to, FULL),
            32.. => both_ends!(32),
            16.. => both_ends!(16),
            8.. => both_ends!(8),
            4.. => both_ends!(4),
            2.. => both_ends!(2),
            1 => *to = *from,
            0 => {}
        }
    }
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;

    #[test]
    fn messages_of_every_length_survive_the_wrap_of_positions() {
        const LINES: usize = 8;
        // SAFETY: zeroed memory is how every mailbox begins.
        let mut lines: [Line; LINES] = unsafe { std::mem::zeroed() };
        let credit = Credit(AtomicU32::new(0));
        // SAFETY: both outlive the ends.
        let ring =
            unsafe { Ring::new(NonNull::from(&credit), NonNull::from(&mut lines).cast(), LINES) };
        let (mut sender, mut receiver) = (Sender::new(ring), Receiver::new(ring));
        for len in 0..=payload_capacity(LINES) {
            let sent: Vec<u8> = (0..len).map(|at| (at * 7 + len) as u8).collect();
            let call = Fingerprint { call: 1, count: len as u64 };
            assert!(receiver.peek(len).is_none() && sender.has_room(LINES as u32));
            // SAFETY: there is room, and the slice is `len` long.
            unsafe { sender.post(call, 5, sent.as_ptr(), len) };
            assert!(!sender.has_room(LINES as u32 - lines_for(len) + 1));
            assert_eq!(receiver.peek(len), Some((call, 5)));
            let mut received = vec![0xEE; len + 1];
            // SAFETY: that is the length of the message, and the buffer is longer.
            assert!(unsafe { receiver.take(received.as_mut_ptr(), len) });
            assert_eq!((&received[..len], received[len]), (&sent[..], 0xEE));
            receiver.release();
        }
        assert!(sender.position() < ring.start());
    }
}
