//! A compressed call's frames: making them, reading them, and carrying them between hosts.

use std::ops::Range;

use smallvec::SmallVec;
use unisono_codec::{Format, HEAD_BYTES, Input, Memory, Output, Scratch, Transcoding};
use unisono_types::{Error, Rank, Result};

use super::binding::{At, Envelope, Operand};
use super::cursor::{Awaited, Task};
use super::mover::source;
use crate::compression::FormatIndex;

/// A tile as a codec has encoded it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub(super) at: At,
    pub(super) format: FormatIndex,
    /// Where that codec's words for this chunk start in the plan's memory.
    pub(super) memory: usize,
}

impl Frame {
    /// The words that a chunk of `len` takes in each slot, which keep the next one aligned.
    pub(super) fn slot_words(len: usize, memory: Memory) -> usize {
        (len * memory.words()).next_multiple_of(16)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Raw(Operand),
    /// With the rank of the schedule that has sent it.
    Frame(Frame, Option<Rank>),
}

/// A move that reads or writes frames.
#[derive(Debug)]
pub(super) struct Transcode {
    pub(super) sources: Vec<Source>,
    pub(super) made: Option<Frame>,
    /// They get the frame that is made, or else the one that is the only source.
    pub(super) copies: Vec<At>,
    pub(super) targets: Vec<Operand>,
    pub(super) completes: bool,
}

/// One end of a frame's way through a port.
#[derive(Debug)]
pub(super) struct FrameMessage {
    pub(super) envelope: Envelope,
    pub(super) format: FormatIndex,
    pub(super) leg: Leg,
}

/// A frame of varying length is two messages, since a port must be told how much is to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leg {
    Send,
    ReceiveHead,
    Receive,
}

impl Task<'_> {
    /// Handles the values `tile` of a chunk of `len`. On the host, that is over when this returns.
    ///
    /// # Safety
    /// Each operand must hold the tile.
    #[inline(never)]
    pub(super) unsafe fn start_transcoding(
        &mut self,
        transcode: &Transcode,
        len: usize,
        tile: Range<usize>,
    ) -> Result<Option<Awaited>> {
        self.ring();
        if self.track.pinned_landing.is_some() {
            // SAFETY: the caller's contract, and an inspection follows.
            let is_posted = unsafe { self.post_transcoding(transcode, len, tile)? };
            return Ok((!is_posted).then_some(Awaited::Gpu));
        }
        // SAFETY: the caller's contract.
        let run = |task: &mut Self| unsafe { task.transcode(transcode, len, tile) };
        let name = if transcode.made.is_some() { "encode" } else { "decode" };
        if self.membership.is_observed { self.observe_step(name, run) } else { run(self) }
            .map(|()| None)
    }

    /// # Safety
    /// As for [`Self::start_transcoding`].
    unsafe fn transcode(
        &mut self,
        transcode: &Transcode,
        len: usize,
        tile: Range<usize>,
    ) -> Result<()> {
        let (plan, track) = (self.plan, &*self.track);
        let memory =
            |frame| std::ptr::with_exposed_provenance_mut(self.memory_of(frame, len, tile.start));
        let input = |it: &Source| match *it {
            Source::Raw(operand) => Input::Raw(source(&operand, track.address(operand.at))),
            Source::Frame(it, _) => {
                Input::Frame(&plan.formats[it.format], track.address(it.at), memory(it))
            }
        };
        let inputs: SmallVec<[_; 16]> = transcode.sources.iter().map(input).collect();
        let targets: SmallVec<[_; 4]> =
            transcode.targets.iter().map(|it| self.target(it, 0)).collect();
        let output = transcode.made.map(|it| Output {
            format: &plan.formats[it.format],
            address: track.address(it.at),
            memory: memory(it),
        });
        let transcoding = Transcoding {
            data_type: plan.formats.data_type,
            reducer: &plan.reducer,
            simd: plan.simd,
            inputs: &inputs,
            output,
            targets: &targets,
            scalar_bits: self.arguments.scalar_on_host(),
            completes: transcode.completes,
            salt: self.salt(),
        };
        let scratch = self.workspace.scratch.get_or_insert_with(Scratch::boxed);
        // SAFETY: the caller's contract, and the binding has made room for frames and memories.
        let outcome = unsafe { transcoding.run(tile.len(), scratch) };
        outcome.map_err(|(input, error)| self.refuse(transcode.sender_of(input), error))?;

        let Some(frame) = transcode.copied() else { return Ok(()) };
        // SAFETY: it has just been made or checked, and each copy has as much room.
        unsafe {
            let bytes = self.frame_bytes(&plan.formats[frame.format], frame.at, tile.len());
            let bytes = bytes.map_err(|error| self.refuse(transcode.sender_of(Some(0)), error))?;
            for &copy in &transcode.copies {
                self.track
                    .address(copy)
                    .copy_from_nonoverlapping(self.track.address(frame.at), bytes);
            }
        }
        Ok(())
    }

    /// Sends a frame of `len` values, or receives more of one.
    ///
    /// # Safety
    /// The envelope's place must have room for such a frame, and be free of other use.
    #[inline(never)]
    pub(super) unsafe fn carry_frame(
        &mut self,
        message: &FrameMessage,
        len: usize,
    ) -> Result<Option<Awaited>> {
        let (format, whole) =
            (&self.plan.formats[message.format], Envelope { width: 1, ..message.envelope });
        let head = if format.varies { HEAD_BYTES } else { 0 };
        let rest = Envelope { at: At { offset: whole.at.offset + head, ..whole.at }, ..whole };
        let awaited = |has_come: bool| (!has_come).then_some(Awaited::Port(whole.link));
        // SAFETY: the caller's contract, and a stated length is checked against that room.
        unsafe {
            if message.leg == Leg::ReceiveHead {
                return self.receive_on_port(&whole, head).map(awaited);
            }
            let bytes = self.frame_bytes(format, whole.at, len).map_err(|error| {
                self.refuse((message.leg == Leg::Receive).then_some(whole.link), error)
            })?;
            if message.leg == Leg::Receive {
                return self.receive_on_port(&rest, bytes - head).map(awaited);
            }
            if head > 0 {
                self.send_on_port(&whole, head);
            }
            self.send_on_port(&rest, bytes - head);
        }
        Ok(None)
    }

    /// # Safety
    /// The head of a frame must be at `at`, if the format's length varies.
    unsafe fn frame_bytes(&self, format: &Format, at: At, len: usize) -> Result<usize> {
        if !format.varies {
            return Ok(format.bytes(len));
        }
        // SAFETY: the caller has the frame's head there.
        format
            .stated_bytes(unsafe { self.track.address(at).cast::<[u8; HEAD_BYTES]>().read() }, len)
    }

    /// The address of the codec's words for a chunk of `len`, from its value `first` on.
    pub(super) fn memory_of(&self, frame: Frame, len: usize, first: usize) -> usize {
        let Some(memory) = &self.plan.memory else { return 0 };
        let kept = self.plan.formats[frame.format].configured.codec.memory();
        let slot = (self.track.age % kept.slots() as u64) as usize;
        let word = frame.memory + slot * Frame::slot_words(len, kept) + first * kept.words();
        memory.address + word * size_of::<f32>()
    }

    pub(super) fn salt(&self) -> u32 {
        self.plan.memory.as_ref().map_or(0, |_| self.track.age as u32)
    }

    /// Fails the communicator over a frame from a rank of the schedule, or over this rank's own.
    #[cold]
    pub(super) fn refuse(&self, sender: Option<Rank>, error: Error) -> Error {
        let (own, call) = (self.membership.rank, self.cursor.call);
        let (culprit, what) = match sender.map(|it| self.arguments.route.peer().unwrap_or(it)) {
            Some(peer) => (peer, format!("rank {own} cannot decode what rank {peer} sent")),
            None => (own, format!("rank {own} cannot encode its data")),
        };
        let error = Error::new(error.kind(), format!("{what} in {call}: {error}"));
        self.membership.break_down(call, error.blaming(culprit))
    }
}

impl Transcode {
    pub(super) fn sender_of(&self, input: Option<usize>) -> Option<Rank> {
        if let Source::Frame(_, sender) = *self.sources.get(input?)? { sender } else { None }
    }

    /// The frame that `copies` get.
    pub(super) fn copied(&self) -> Option<Frame> {
        let passed_on =
            if let Source::Frame(frame, _) = self.sources[0] { Some(frame) } else { None };
        self.made.or(passed_on).filter(|_| !self.copies.is_empty())
    }
}
