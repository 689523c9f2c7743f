//! Finds out whether to stage through the cache or past it.
//!
//! Between cores that share a last-level cache, the cache wins. Between chiplets or sockets, taking
//! each line back from its reader costs twice as much as going through memory. A virtual machine
//! does not tell which applies, and may move its cores at any time, so both are timed now and then.

use std::time::Duration;

use unisono_transport::Outbox;

/// Rounds between trials, each of which spends a few in the slower way. Page faults or a busy core
/// can spoil one, so a verdict stands for long only once it has been confirmed.
const PERIODS: [usize; 3] = [24, 96, 384];
/// Readers must fetch streamed data from memory, so it may take only this percentage of the time.
const BREAK_EVEN: u64 = 71;
/// On AMD's processors, a line in another chiplet's cache costs its reader more than memory does.
const BREAK_EVEN_ON_AMD: u64 = 115;

/// Moves that stage less than this gain nothing either way.
pub(super) const SMALLEST: usize = 4 << 10;

pub(super) struct StagingStyle {
    break_even: u64,
    round: usize,
    /// The best of this trial, in nanoseconds a mebibyte: through the cache, then past it.
    best: [Option<u64>; 2],
    prefers_streaming: bool,
    /// How many trials in a row have confirmed that.
    confirmations: usize,
}

impl StagingStyle {
    pub(super) fn new(is_amd: bool) -> Self {
        let break_even = if is_amd { BREAK_EVEN_ON_AMD } else { BREAK_EVEN };
        Self { break_even, round: 0, best: [None; 2], prefers_streaming: false, confirmations: 0 }
    }

    /// A trial takes three laps of the outbox: one that fills the cache, and one timed each way.
    fn lap(&self) -> usize {
        self.round / Outbox::DEPTH
    }

    pub(super) fn streams(&self) -> bool {
        match self.lap() {
            0 | 1 => false,
            2 => true,
            _ => self.prefers_streaming,
        }
    }

    pub(super) fn is_timing(&self) -> bool {
        matches!(self.lap(), 1 | 2)
    }

    /// Notes a move that was timed.
    pub(super) fn record(&mut self, bytes: usize, time: Duration) {
        let cost = ((time.as_nanos() << 20) / bytes as u128) as u64;
        let best = &mut self.best[usize::from(self.streams())];
        *best = Some(best.map_or(cost, |best| best.min(cost)));
    }

    /// Follows each round that staged enough to count.
    pub(super) fn next_round(&mut self) {
        self.round = (self.round + 1) % PERIODS[self.confirmations];
        if self.round == 3 * Outbox::DEPTH
            && let [Some(cached), Some(streamed)] = std::mem::take(&mut self.best)
        {
            let verdict = streamed * 100 < cached * self.break_even;
            let is_confirmed = std::mem::replace(&mut self.prefers_streaming, verdict) == verdict;
            self.confirmations =
                if is_confirmed { (self.confirmations + 1).min(PERIODS.len() - 1) } else { 0 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of so many rounds that stream, given the time of a move each way.
    fn streamed_share(style: &mut StagingStyle, rounds: usize, micros: [u64; 2]) -> f64 {
        let mut streamed = 0;
        for _ in 0..rounds {
            if style.is_timing() {
                style.record(1 << 18, Duration::from_micros(micros[usize::from(style.streams())]));
            }
            streamed += usize::from(style.streams());
            style.next_round();
        }
        streamed as f64 / rounds as f64
    }

    #[test]
    fn it_follows_the_cores_as_they_move_apart_and_together() {
        let mut style = StagingStyle::new(false);
        assert!(streamed_share(&mut style, 20_000, [10, 18]) < 0.02);
        assert!(streamed_share(&mut style, 20_000, [45, 18]) > 0.95);
        assert!(streamed_share(&mut style, 20_000, [20, 18]) < 0.04);
    }

    #[test]
    fn between_chiplets_a_tie_goes_to_streaming() {
        let mut style = StagingStyle::new(true);
        assert!(streamed_share(&mut style, 20_000, [10, 10]) > 0.95);
        assert!(streamed_share(&mut style, 20_000, [10, 13]) < 0.04);
    }

    #[test]
    fn a_first_trial_that_page_faults_have_spoilt_is_soon_made_again() {
        let mut style = StagingStyle::new(false);
        streamed_share(&mut style, 3 * Outbox::DEPTH, [200, 190]);
        assert!(streamed_share(&mut style, 384, [45, 18]) > 0.7);
    }
}
