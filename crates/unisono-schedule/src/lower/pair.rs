//! What two ranks' shares say about the messages between them.

use std::collections::HashMap;

use unisono_types::Rank;

use super::uses::Uses;
use crate::length::Length;
use crate::rules::operands;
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

    /// For each message, the step from which its sender knows that it has been read: the one that
    /// gets the first thing sent `back` since. Only what is as long counts, since a shorter chunk
    /// runs out of tiles sooner.
    pub(super) fn known_read_at(
        &self,
        back: &Self,
        receiver: Side<'_>,
        outline: &Outline,
    ) -> Vec<Option<usize>> {
        let length =
            |step: usize| Length::of(outline, receiver.rank, receiver.share.steps[step].extent);
        let mut answers = back.sends.iter().zip(&back.receives).rev().peekable();
        let mut next_answer = HashMap::new();
        let mut known = vec![None; self.receives.len()];
        for (known, &read) in known.iter_mut().zip(&self.receives).rev() {
            while let Some((&send, &receive)) = answers.next_if(|&(&send, _)| send >= read) {
                next_answer.insert(length(send), receive);
            }
            *known = next_answer.get(&length(read)).copied();
        }
        known
    }

    /// The step that receives the first message that `step` sends, if it sends any.
    fn receiver_of(&self, step: usize) -> Option<usize> {
        let first = self.sends.partition_point(|&send| send < step);
        (self.sends.get(first) == Some(&step)).then(|| self.receives[first])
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
        is_converted: impl Fn(Form) -> bool,
    ) -> Vec<Option<Chunk>> {
        let steps = &receiver.share.steps;
        let memory = |chunk| outline.in_place_name(receiver.rank, chunk);
        let uses = Uses::new(steps, operands, memory);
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
                let reader = back.receiver_of(earlier);
                (step.sources.len(), step.targets.len()) == (1, 1)
                    && reader.and_then(|reader| self.receiver_of(reader)) == Some(at)
            };
            let mut earlier_uses = uses.of(memory(chunk)).take_while(|&step| step < at);
            (!step.completes && !is_converted(form) && earlier_uses.all(harmless)).then_some(chunk)
        };
        self.receives.iter().map(landing).collect()
    }
}
