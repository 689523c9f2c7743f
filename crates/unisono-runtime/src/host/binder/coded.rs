//! Binds the moves that read or write frames.

use unisono_schedule::{Access, Message, Move, Site};

use super::Binder;
use crate::compression::FormatIndex;
use crate::host::binding::{Action, At, Op};
use crate::host::frames::{Frame, FrameMessage, Leg, Source, Transcode};

impl Binder<'_> {
    /// Such a Program lends nothing and has no packets, so what is not in memory is on a port.
    pub(super) fn coded_movement(&mut self, movement: &Move) {
        let (len, stage) = (self.shape.geometry.span(movement.extent).len, movement.stage);
        let mut landed = 0;
        let sources: Vec<_> = movement
            .sources
            .iter()
            .map(|it| self.coded_source(it, (len, stage), &mut landed))
            .collect();

        let (mut targets, mut copies) = (Vec::new(), Vec::new());
        for access in &movement.targets {
            match (self.in_memory(access, stage), access.codec) {
                (Some(operand), None) => targets.push(operand),
                (Some(operand), Some(_)) => copies.push(operand.at),
                (None, _) => {}
            }
        }
        let wanted = movement.targets.iter().find_map(|it| Some((it, FormatIndex::of(it)?)));
        let passed_on = match (&sources[..], wanted) {
            (&[Source::Frame(frame, _)], Some((_, format))) => {
                (frame.format == format && !movement.completes).then_some(frame)
            }
            _ => None,
        };
        let made = wanted.filter(|_| passed_on.is_none()).map(|(access, format)| {
            let at = copies.pop().unwrap_or_else(|| self.land(access, &mut landed).at);
            self.frame(at, format, len)
        });

        let position = self.ops.len();
        for access in &movement.targets {
            let Site::Outbound(index) = access.site else { continue };
            let message = &self.program.outbound[index];
            if let Some(Frame { at, format, .. }) =
                made.or(passed_on).filter(|_| access.codec.is_some())
            {
                self.frame_message(Leg::Send, format, message, at);
            } else {
                targets.push(self.land(access, &mut landed));
                self.message(Action::SendOnPort, message, targets[targets.len() - 1].at);
            }
        }
        let transcode = Transcode { sources, made, copies, targets, completes: movement.completes };
        let senders =
            || (0..transcode.sources.len()).map(|it| transcode.sender_of(Some(it))).collect();
        let (inspection, lag) =
            (self.shape.is_on_gpu.then(|| Action::Inspect(senders())), self.lag(stage));
        let actions = [Action::Transcode(transcode)].into_iter().chain(inspection);
        self.ops.splice(position..position, actions.map(|action| Op { len, lag, action }));
    }

    fn coded_source(
        &mut self,
        access: &Access,
        (len, stage): (usize, usize),
        landed: &mut usize,
    ) -> Source {
        let message = match access.site {
            Site::Inbound(index) => Some(&self.program.inbound[index]),
            _ => None,
        };
        let operand = self.in_memory(access, stage);
        let on_port = message.filter(|_| operand.is_none());
        let operand = operand.unwrap_or_else(|| self.land(access, landed));
        let Some(format) = FormatIndex::of(access) else {
            on_port.inspect(|message| self.message(Action::ReceiveOnPort, message, operand.at));
            return Source::Raw(operand);
        };
        if let Some(message) = on_port {
            if self.shape.formats[format].varies {
                self.frame_message(Leg::ReceiveHead, format, message, operand.at);
            }
            self.frame_message(Leg::Receive, format, message, operand.at);
        }
        Source::Frame(self.frame(operand.at, format, len), message.map(|it| it.peer))
    }

    /// Each place where a chunk is encoded or decoded has a memory of its own.
    fn frame(&mut self, at: At, format: FormatIndex, len: usize) -> Frame {
        let (memory, kept) =
            (self.memory_words, self.shape.formats[format].configured.codec.memory());
        self.memory_words += Frame::slot_words(len, kept) * kept.slots();
        Frame { at, format, memory }
    }

    fn frame_message(&mut self, leg: Leg, format: FormatIndex, message: &Message, at: At) {
        self.message(|envelope| Action::Frame(FrameMessage { envelope, format, leg }), message, at);
    }
}
