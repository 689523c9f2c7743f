//! Divides messages among lanes so that all finish together.
//!
//! Each piece goes to the lane that would deliver it first, given its queue and its rate. Rates start
//! from the NICs' own figures, which are often wrong, and then follow how fast the queues drain.

use std::time::{Duration, Instant};

/// A shorter stripe would cost more in system calls than it gains.
pub(super) const SHORTEST_STRIPE: usize = 16 << 10;
pub(super) const MOST_PIECES: usize = 32;
/// A queue this short may only be waiting for a delayed acknowledgement.
const TAIL: usize = 10 << 10;
/// Rates are those of about this many of the port's latest bytes.
const MEMORY: f64 = (8 << 20) as f64;
/// Looks take system calls.
const SHORTEST_GAP: Duration = Duration::from_micros(200);
/// A longer one says more about the receiver than about the links.
const LONGEST_GAP: Duration = Duration::from_millis(250);
/// A lane that gets nothing is tried again so rarely that it takes a thirtieth of the time at most.
const TRIAL_AFTER: f64 = (30 * SHORTEST_STRIPE) as f64;

pub(super) struct Balance {
    gauges: Vec<Gauge>,
    /// When the queues were last seen to move.
    since: Instant,
    last_look: Instant,
}

#[derive(Default)]
struct Gauge {
    is_open: bool,
    /// Bytes a second.
    rate: f64,
    /// What it has carried lately, and how long it was busy with that.
    bytes: f64,
    seconds: f64,
    queued: usize,
    drained: usize,
    share: usize,
    /// What it could have carried since it last got anything.
    missed: f64,
}

impl Balance {
    pub(super) fn new(megabits: impl Iterator<Item = u64>) -> Self {
        let gauge = |it: u64| Gauge { rate: it.max(1) as f64 * 1e6 / 8., ..Gauge::default() };
        let now = Instant::now();
        Self { gauges: megabits.map(gauge).collect(), since: now, last_look: now }
    }

    #[inline]
    pub(super) fn wants_a_look(&self) -> bool {
        self.gauges.iter().any(Gauge::is_busy) && self.last_look.elapsed() > SHORTEST_GAP
    }

    /// Takes each lane's queue, or `None` where it is not open.
    pub(super) fn observe(&mut self, now: Instant, queues: impl Iterator<Item = Option<usize>>) {
        self.last_look = now;
        for (gauge, queue) in self.gauges.iter_mut().zip(queues) {
            let queued = queue.unwrap_or(0);
            gauge.drained = queue.map_or(0, |queued| gauge.queued.saturating_sub(queued));
            (gauge.is_open, gauge.queued) = (queue.is_some(), queued);
        }
        let drained: usize = self.gauges.iter().map(|gauge| gauge.drained).sum();
        let is_busy = self.gauges.iter().any(Gauge::is_busy);
        if is_busy && drained == 0 {
            return;
        }
        let gap = now - std::mem::replace(&mut self.since, now);
        // If all are idle, there is no telling which was first.
        if is_busy && gap < LONGEST_GAP {
            let fade = (-(drained as f64) / MEMORY).exp();
            self.gauges.iter_mut().for_each(|gauge| gauge.record(gap.as_secs_f64(), fade));
        }
    }

    /// Each lane's share of `len` bytes. With none open, the first gets all.
    pub(super) fn split(&mut self, len: usize, most_pieces: usize) -> impl Iterator<Item = usize> {
        self.gauges.iter_mut().for_each(|gauge| gauge.share = 0);
        let pieces = (len / SHORTEST_STRIPE).clamp(1, most_pieces);
        for index in 0..pieces {
            let piece = len * (index + 1) / pieces - len * index / pieces;
            let finish = |gauge: &Gauge| match gauge.is_open {
                true if gauge.missed > TRIAL_AFTER => 0.,
                true => (gauge.queued + piece) as f64 / gauge.rate,
                false => f64::INFINITY,
            };
            let first = self.gauges.iter_mut().min_by(|a, b| finish(a).total_cmp(&finish(b)));
            let first = first.expect("a port has a lane");
            (first.share, first.queued, first.missed) =
                (first.share + piece, first.queued + piece, 0.);
        }
        let total: f64 = self.gauges.iter().filter(|it| it.is_open).map(|it| it.rate).sum();
        for gauge in self.gauges.iter_mut().filter(|gauge| gauge.is_open && gauge.share == 0) {
            gauge.missed += len as f64 * gauge.rate / total;
        }
        self.gauges.iter().map(|gauge| gauge.share)
    }
}

impl Gauge {
    fn is_busy(&self) -> bool {
        self.queued > TAIL
    }

    fn record(&mut self, gap: f64, fade: f64) {
        let drained = self.drained as f64;
        // It has finished before another, at some unknown time. Hope gets it more, until it has not.
        let seconds = if self.is_busy() { gap } else { gap.min(drained / self.rate / 2.) };
        (self.bytes, self.seconds) = (self.bytes * fade + drained, self.seconds * fade + seconds);
        if self.bytes > TAIL as f64 {
            self.rate = (self.bytes / self.seconds).clamp(1e3, 1e12);
        }
    }
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;

    /// The part of the links' capacity that is used in virtual time, once rates have settled, by a
    /// sender that waits for each message to arrive.
    fn efficiency(claimed: [u64; 2], real: [usize; 2]) -> f64 {
        const MESSAGE: usize = 254 << 10;
        const TICK: Duration = Duration::from_micros(40);
        let (mut balance, mut queues) = (Balance::new(claimed.into_iter()), [0; 2]);
        let (mut now, mut ticks) = (Instant::now(), 0);
        let per_tick = real.map(|megabits| megabits * 5);
        for message in 0..2000 {
            ticks *= usize::from(message != 1000);
            balance.observe(now, queues.map(Some).into_iter());
            queues
                .iter_mut()
                .zip(balance.split(MESSAGE, MOST_PIECES))
                .for_each(|(it, share)| *it = share);
            assert_eq!(queues.iter().sum::<usize>(), MESSAGE);
            while queues != [0; 2] {
                queues = [0, 1].map(|lane| queues[lane].saturating_sub(per_tick[lane]));
                (now, ticks) = (now + TICK, ticks + 1);
                if ticks % 5 == 0 {
                    balance.observe(now, queues.map(Some).into_iter());
                }
            }
        }
        (1000 * MESSAGE) as f64 / (ticks * (per_tick[0] + per_tick[1])) as f64
    }

    #[test]
    fn shares_follow_the_real_speeds_whatever_the_nics_claim() {
        for claimed in [[10_000, 10_000], [100, 1000], [1000, 100]] {
            for real in [[1000, 500], [300, 1000], [1000, 1000], [1000, 10]] {
                let used = efficiency(claimed, real);
                assert!(used > 0.85, "{used:.2} of {real:?}, which claim {claimed:?}");
            }
        }
    }

    #[test]
    fn a_lane_that_is_not_open_gets_nothing() {
        let mut balance = Balance::new([1, 1000, 1].into_iter());
        balance.observe(Instant::now(), [Some(0), None, Some(0)].into_iter());
        assert_eq!(balance.split(1 << 20, MOST_PIECES).collect::<Vec<_>>(), [1 << 19, 0, 1 << 19]);
    }
}
