//! Explains a timeout: who is really to blame, and where every rank is.

use std::collections::BTreeMap;
use std::fmt::Write;

use unisono_transport::{Cause, Plane, Report, Whereabouts};
use unisono_types::{Fingerprint, Rank};

use super::{Wait, is_collective};
use crate::membership::Membership;

/// With more ranks, those that are at the same place share a line.
const MOST_LINES: usize = 32;

const PAIRING_ADVICE: &str =
    "both ends must agree on the number of signals, the lane, and the offset and flag of packets";
const NETWORK_ADVICE: &str = "all have made the call, so its data does not get through; check the \
    firewall, the MTU and `ulimit -n`";
const PROXY_ADVICE: &str = "load no module and free no memory while a kernel waits for a port";

/// By rank; `None` for one whose host does not answer.
struct Census(Vec<Option<Whereabouts>>);

impl Membership {
    pub(super) fn explain_timeout(&self, wait: &Wait<'_>) -> Report {
        let mut census = Census(self.endpoint.census(wait.plane));
        census.0[self.rank].get_or_insert_default().wait = Some((wait.peer, wait.call));
        let (chain, cycle_from) = census.follow(self.rank);
        let straggler =
            is_collective(wait.call).then(|| census.find_straggler(wait.call)).flatten();
        let culprit = straggler.unwrap_or(if cycle_from.is_some() {
            wait.peer
        } else {
            chain[chain.len() - 1]
        });

        let is_one_sided = wait.call == Fingerprint::SIGNAL;
        let mut detail = match (cycle_from.filter(|_| straggler.is_none()), &census.0[culprit]) {
            _ if is_one_sided && wait.peer == self.rank => {
                format!("it waits for a signal of its own, or for its proxy; {PROXY_ADVICE}")
            }
            (Some(start), _) => {
                let cycle =
                    chain[start..].iter().chain([&chain[start]]).map(|rank| format!("rank {rank}"));
                let cycle = cycle.collect::<Vec<_>>().join(" → ");
                let advice = self.advise_on_cycle(&census, &chain[start..]);
                format!("the ranks wait in a cycle ({cycle}); {advice}")
            }
            (None, None) => "its host does not answer; check that host and the network".into(),
            (None, Some(_)) if is_one_sided && culprit == wait.peer => format!(
                "its signal or packets have not come; {PAIRING_ADVICE}; see what that rank is doing"
            ),
            (None, Some(it)) => format!("it {}; see what that rank is doing", position(it, true)),
        };
        detail += ", or raise UNISONO_TIMEOUT if it is only slow";
        self.tabulate(&census, culprit, &mut detail);
        Report { detail, ..self.report(Cause::Timeout, culprit, wait.call) }
    }

    fn advise_on_cycle(&self, census: &Census, cycle: &[Rank]) -> String {
        let calls = || cycle.iter().filter_map(|&it| Some(census.0[it].as_ref()?.wait?.1));
        if calls().any(|call| call == Fingerprint::SIGNAL) {
            format!("one must signal or put before it waits, and {PAIRING_ADVICE}")
        } else if calls().all(is_collective) && self.spans_hosts() {
            NETWORK_ADVICE.into()
        } else {
            "put sends and receives that depend on each other in a group".into()
        }
    }

    /// The same for a timeout that a kernel has found, which leaves all ranks' logs on the board.
    pub(super) fn explain_kernel_timeout(&self, report: &Report) -> String {
        let position = match report.culprit_call {
            same if same == report.call => "has begun the call, but stalled".to_owned(),
            Fingerprint { call: 0, .. } => "has not made the matching call".to_owned(),
            latest => format!("last made {latest}"),
        };
        if !is_collective(report.call) {
            return format!(
                "it {position}; if the ranks wait in a cycle, as when both send first, put the calls in a \
                 group, or raise UNISONO_TIMEOUT if it is only slow"
            );
        }
        let mut detail = format!(
            "it {position}; see what that rank is doing, or raise UNISONO_TIMEOUT if it is only slow"
        );
        self.tabulate(&Census(self.endpoint.census(Plane::Device)), report.culprit, &mut detail);
        detail
    }

    fn tabulate(&self, census: &Census, culprit: Rank, text: &mut String) {
        let is_short = self.ranks() <= MOST_LINES;
        let mut groups = BTreeMap::<_, Vec<Rank>>::new();
        for (rank, whereabouts) in census.0.iter().enumerate() {
            let is_alone = is_short || rank == culprit;
            let place = whereabouts
                .as_ref()
                .map_or("does not answer".into(), |it| position(it, is_alone) + &history(it));
            groups.entry((!is_alone, is_alone.then_some(rank), place)).or_default().push(rank);
        }
        text.push_str("\nwhere the ranks are:");
        for ((.., place), ranks) in groups.iter().take(MOST_LINES) {
            let who = if let [rank] = ranks[..] { self.name_of(rank) } else { list(ranks) };
            let _ = write!(text, "\n  {who} {place}");
        }
        if groups.len() > MOST_LINES {
            let _ =
                write!(text, "\n  and other ranks at {} more places", groups.len() - MOST_LINES);
        }
    }
}

impl Census {
    /// Who waits for whom, from `first` on, and where in that chain a cycle begins.
    fn follow(&self, first: Rank) -> (Vec<Rank>, Option<usize>) {
        let (mut chain, mut places) = (vec![first], BTreeMap::from([(first, 0)]));
        while let Some(Whereabouts { wait: Some((next, _)), departure: None, .. }) =
            self.0[chain[chain.len() - 1]]
        {
            if let Some(&start) = places.get(&next) {
                return (chain, Some(start));
            }
            places.insert(next, chain.len());
            chain.push(next);
        }
        (chain, None)
    }

    /// A rank that has not begun `call`, and has nobody else to blame for that.
    fn find_straggler(&self, call: Fingerprint) -> Option<Rank> {
        let is_behind =
            |it: &Whereabouts| it.wait.is_none() && it.calls.iter().all(|it| it.precedes(call));
        self.0.iter().position(|it| it.as_ref().is_some_and(is_behind))
    }
}

fn position(whereabouts: &Whereabouts, names_peer: bool) -> String {
    let Whereabouts { departure, wait, calls, has_finished } = whereabouts;
    match (departure, wait, calls.first()) {
        (Some(Cause::Left), ..) => "has dropped its communicator".into(),
        (Some(_), ..) => "is gone".into(),
        (None, Some((peer, call)), _) if names_peer => {
            format!("waits for rank {peer} in {}", name(*call))
        }
        (None, Some((_, call)), _) => format!("waits in {}", name(*call)),
        (None, None, None) => "has made no collective call".into(),
        (None, None, Some(call)) if *has_finished => format!("last finished {call}"),
        (None, None, Some(call)) => format!("last began {call}"),
    }
}

fn name(call: Fingerprint) -> String {
    if is_collective(call) || call == Fingerprint::SIGNAL {
        call.to_string()
    } else {
        format!("their pair's {call}")
    }
}

/// The calls that its position does not name.
fn history(Whereabouts { departure, wait, calls, .. }: &Whereabouts) -> String {
    let named = if departure.is_some() {
        None
    } else {
        wait.map(|(_, call)| call).or(calls.first().copied())
    };
    let earlier: Vec<_> =
        calls.iter().filter(|&&call| Some(call) != named).map(ToString::to_string).collect();
    if earlier.is_empty() { String::new() } else { format!("; before: {}", earlier.join("; ")) }
}

/// Such as `each of ranks 0-5, 7`.
fn list(ranks: &[Rank]) -> String {
    const MOST_RUNS: usize = 12;
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let mut runs: Vec<_> = runs.take(MOST_RUNS + 1).collect();
    if let Some(last) = runs.get_mut(MOST_RUNS) {
        *last = format!("… ({} in all)", ranks.len());
    }
    format!("each of ranks {}", runs.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn census(waits: &[Option<Rank>]) -> Census {
        let waiting = |peer: &Option<Rank>| Whereabouts {
            wait: peer.map(|it| (it, Fingerprint::default())),
            ..Default::default()
        };
        Census(waits.iter().map(waiting).map(Some).collect())
    }

    #[test]
    fn a_chain_ends_at_a_rank_that_does_not_wait_or_in_a_cycle() {
        assert_eq!(census(&[Some(2), None, Some(1)]).follow(0), (vec![0, 2, 1], None));
        assert_eq!(census(&[Some(2), Some(2), Some(1)]).follow(0), (vec![0, 2, 1], Some(1)));
    }

    #[test]
    fn many_ranks_are_listed_in_runs() {
        assert_eq!(list(&[0, 1, 2, 4, 6, 7]), "each of ranks 0-2, 4, 6-7");
        assert!(list(&(0..100).step_by(2).collect::<Vec<_>>()).ends_with("22, … (50 in all)"));
    }
}
