//! Checks the rules under which each stage may lag any number of tiles behind the one before.
//!
//! They leave every tile with the steps, order and messages that the rest of the verifier sees.

use std::collections::HashMap;

use super::{StepId, Violation};
use crate::Operand;
use crate::graph::{Graph, Message};

pub(super) fn check(graph: &Graph) -> Result<(), Violation> {
    check_shares(graph)?;
    check_messages(graph)
}

fn check_shares(graph: &Graph) -> Result<(), Violation> {
    let scratch = |operand: &Operand| match *operand {
        Operand::Scratch(index, _) => Some(index),
        _ => None,
    };
    for (rank, share) in graph.schedule.shares.iter().enumerate() {
        let (mut previous, mut writers) = (0, HashMap::new());
        for (index, step) in share.steps.iter().enumerate() {
            let (id, stage) = (StepId { rank, index }, step.stage);
            if stage < previous {
                return Err(Violation::StageDecreases { step: id, stage, previous });
            }
            previous = stage;
            for index in step.sources.iter().filter_map(scratch) {
                if let Some(&writer) =
                    writers.get(&index).filter(|&&it| graph.step(it).stage != stage)
                {
                    return Err(Violation::ScratchCrossesStages { reader: id, index, writer });
                }
            }
            writers.extend(step.targets.iter().filter_map(scratch).map(|index| (index, id)));
        }
    }
    Ok(())
}

fn check_messages(graph: &Graph) -> Result<(), Violation> {
    let mut lags = HashMap::new();
    for &Message { send, receive, .. } in &graph.messages {
        let lag = graph.step(receive).stage.checked_sub(graph.step(send).stage);
        if graph.schedule.hosts.are_together(send.rank, receive.rank) {
            if lag != Some(0) {
                return Err(Violation::LocalMessageCrossesStages { send, receive });
            }
            continue;
        }
        let lag = lag.ok_or(Violation::ReceivedInEarlierStage { send, receive })?;
        let usual = *lags.entry((send.rank, receive.rank)).or_insert(lag);
        if lag != usual {
            return Err(Violation::UnevenLag { send, receive, lag, usual });
        }
    }
    Ok(())
}
