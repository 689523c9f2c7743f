//! Takes a kernel through its checks to a proven Schedule.

use unisono_schedule::{Schedule, Share, Verdict, Violation, verify};
use unisono_types::{Error, Hosts, Result};

use super::dataflow::Dataflow;
use super::listing::list;
use super::{Kernel, Order, Place, Shape, Space, races};
use crate::Placements;
use crate::file::placement;

const REGROUPED: &str = "its ranks add up the same values in different orders; Unisono takes \
                         them in rank order, so that all get the same bits";
const SPARES_INPUT: &str = "out of place, it overwrites its input; Unisono uses scratch instead";

impl Kernel {
    /// A schedule with the same flow of data, its verdict, and remarks on how it differs.
    pub(crate) fn import(
        &self,
        placements: Placements,
    ) -> Result<(Schedule, Verdict, Vec<String>)> {
        let order = Order::of(self)?;
        let mut imported = None::<(Schedule, _, _)>;
        for in_place in placements.each() {
            // With two placements, only the second's fault is known to depend on it.
            let preface = |error| match imported {
                Some(_) => Error::invalid_argument(format!("{}, {error}", placement(in_place))),
                None => error,
            };
            races::check(self, &order, in_place).map_err(preface)?;
            let translated = self.translate(&order, in_place).map_err(preface)?;
            if let Some((Schedule { outline, .. }, ..)) = &imported
                && outline.root != translated.0.outline.root
            {
                let (first, second) = (outline.root, translated.0.outline.root);
                let fault = format!("the root is gpu {second}, but out of place it is gpu {first}");
                return Err(preface(Error::invalid_argument(fault)));
            }
            imported.get_or_insert(translated);
        }
        let (schedule, verdict, is_regrouped) = imported.expect("a file claims a placement");
        let mut targets = self.events.iter().flat_map(|it| &it.moves).flat_map(|it| &it.targets);
        let writes_input = placements.out_of_place && targets.any(|it| it.space == Space::Input);
        let remarks = [(is_regrouped, REGROUPED), (writes_input, SPARES_INPUT)];
        Ok((schedule, verdict, remarks.iter().filter(|it| it.0).map(|it| it.1.into()).collect()))
    }

    /// Also says whether the folds had to be regrouped.
    fn translate(&self, order: &Order, in_place: bool) -> Result<(Schedule, Verdict, bool)> {
        let Shape { collective, ranks, pieces, .. } = self.shape;
        let mut flow = Dataflow::trace(self, order, in_place);
        let (hosts, root) = (Hosts::single(ranks), flow.root());
        let assemble = |shares| Schedule::from_shares(collective, &hosts, root, pieces, shares);
        let outline = assemble(vec![Share::default(); ranks])?.outline;
        let results = flow.results(&outline)?;
        flow.check(&outline, &results)?;
        let mut is_regrouped = false;
        loop {
            let schedule = assemble(list(&flow, &outline, &results))?;
            let for_both =
                |it: Verdict| it.in_place.clone().and(it.out_of_place.clone()).map(|()| it);
            match verify(&schedule).and_then(for_both) {
                Ok(verdict) => return Ok((schedule, verdict, is_regrouped)),
                Err(Violation::DifferentBits { .. }) if !is_regrouped => flow.regroup(&results),
                Err(violation) => return Err(flow.explain(violation)),
            }
            is_regrouped = true;
        }
    }
}

impl Dataflow<'_> {
    /// Takes the verifier's words, such as "input chunk 2 of ranks 0-3 and input chunk 4 of rank 1".
    fn in_files_terms(&self, contributions: &str) -> String {
        const MOST_PARTS: usize = 8;
        let reworded = |words: &str| {
            let (index, ranks) = words.strip_prefix("input chunk ")?.split_once(" of rank")?;
            Some(format!(
                "input {} of gpu{ranks}",
                self.kernel.shape.chunk_name(index.parse().ok()?)
            ))
        };
        let parts =
            contributions.split(" and ").map(|it| reworded(it).unwrap_or_else(|| it.into()));
        let mut parts: Vec<_> = parts.take(MOST_PARTS + 1).collect();
        parts.iter_mut().skip(MOST_PARTS).for_each(|part| *part = "more".into());
        parts.join(" and ")
    }

    fn explain(&self, violation: Violation) -> Error {
        let output = |gpu, index| {
            let place = self.kernel.shape.name(Place { gpu, space: Space::Output, index });
            match self.writer(gpu, index).map(|event| self.kernel.events[event].origin) {
                Some(step) => format!("{place}, last written by {step},"),
                None => format!("{place}, which no step writes,"),
            }
        };
        Error::invalid_argument(match violation {
            Violation::WrongResult { rank, chunk, holds, expected } => {
                let [holds, expected] = [holds, expected].map(|it| self.in_files_terms(&it));
                let place = output(rank, chunk.index);
                format!("{place} ends with {holds}, but should hold {expected}")
            }
            Violation::DifferentBits { first, rank, chunk } => format!(
                "{} is added up in other groups than on gpu {first}, so their bits may differ, \
                 which Unisono does not allow; have one gpu add it up and send it to the others",
                output(rank, chunk.index)
            ),
            other => format!("as a Unisono schedule, {other}"),
        })
    }
}
