//! What two ranks' shares say about the messages between them.

use unisono_types::Rank;

use crate::{Chunk, Form, Operand, Outline, Share};

/// The steps at both ends of the messages that go one way, in the order of sending.
pub(super) struct Flow {
    pub(super) sends: Vec<usize>,
    pub(super) receives: Vec<usize>,
}

/// A rank with its share.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub(super) rank: Rank,
    pub(super) share: &'a Share,
}

impl Flow {
    pub(super) fn between(sender: Side<'_>, receiver: Side<'_>) -> Self {
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for (index, step) in sender.share.steps.iter().enumerate() {
            sends.extend(step.receivers().filter(|&to| to == receiver.rank).map(|_| index));
        }
        for (index, step) in receiver.share.steps.iter().enumerate() {
            receives.extend(step.senders().filter(|&from| from == sender.rank).map(|_| index));
        }
        Self { sends, receives }
    }

    /// If the step that consumes `message` sends something `back`: the step that receives that.
    /// From there on, the sender knows that its data has been read.
    pub(super) fn answered_at(&self, message: usize, back: &Self) -> Option<usize> {
        let answer = back.sends.iter().position(|&step| step == self.receives[message])?;
        Some(back.receives[answer])
    }

    /// For each message, the chunk into which its sender may write it at any time in the round.
    ///
    /// Both ends must reach the same verdict, and only the receiver knows whether it calls in
    /// place, so this assumes that it does.
    pub(super) fn landing_chunks(
        &self,
        back: &Self,
        receiver: Side<'_>,
        outline: &Outline,
        is_wide: impl Fn(Form) -> bool,
    ) -> Vec<Option<Chunk>> {
        let steps = &receiver.share.steps;
        let memory = |chunk| outline.in_place_name(receiver.rank, chunk);
        let landing = |&at: &usize| {
            let step = &steps[at];
            let (&[Operand::Peer(_, form)], &[Operand::Chunk(chunk)]) =
                (&step.sources[..], &step.targets[..])
            else {
                return None;
            };
            // The one earlier use that is harmless: sending it to the very step that fills it.
            let harmless = |earlier: usize| {
                let step = &steps[earlier];
                let mut chunks =
                    step.sources.iter().chain(&step.targets).filter_map(Operand::chunk);
                let answered = |message| back.answered_at(message, self) == Some(at);
                !chunks.any(|used| memory(used) == memory(chunk))
                    || (step.sources.len() == 1
                        && step.targets.len() == 1
                        && back
                            .sends
                            .iter()
                            .position(|&send| send == earlier)
                            .is_some_and(answered))
            };
            (!step.completes && !is_wide(form) && (0..at).all(harmless)).then_some(chunk)
        };
        self.receives.iter().map(landing).collect()
    }
}
