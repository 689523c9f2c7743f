//! Giving orders to several ranks at once.

use std::ops::Deref;

use unisono::ErrorKind;

use super::{Outcomes, Process};
use crate::rank::{Call, Meeting, Order};

/// The processes of a job, by the numbers that they first joined with.
pub(crate) struct Job(Vec<Process>);

impl Job {
    pub(crate) fn all(&self) -> Team<'_> {
        self.iter().collect()
    }

    pub(crate) fn only(&self, ranks: &[usize]) -> Team<'_> {
        ranks.iter().map(|&rank| &self[rank]).collect()
    }

    pub(crate) fn except(&self, ranks: &[usize]) -> Team<'_> {
        (0..self.len()).filter(|rank| !ranks.contains(rank)).map(|rank| &self[rank]).collect()
    }

    #[track_caller]
    pub(crate) fn all_reduce_bytes(&self, bytes: usize) {
        self.all().run(Order::Call(Call::all_reduce(bytes / 4))).expect_ok();
    }

    /// Checks that what is promised to be staged is, for a rank 1 that receives only afterwards.
    #[track_caller]
    pub(crate) fn expect_messages_to_outlive_rank_0(&self) {
        let counts = [16 << 10].into_iter().chain(1..=200);
        for count in counts.clone() {
            self.only(&[0]).run(Order::Send { to: 1, count }).expect_ok();
        }
        self[0].order(&Order::Exit);
        assert!(self[0].wait().success());
        let receive = |count| self.only(&[1]).run(Order::Recv { from: 0, count });
        counts.for_each(|count| _ = receive(count).expect_ok());
        receive(1).expect_error(ErrorKind::PeerLost).blaming(&[0]);
    }
}

impl Deref for Job {
    type Target = [Process];

    fn deref(&self) -> &[Process] {
        &self.0
    }
}

impl FromIterator<Process> for Job {
    fn from_iter<I: IntoIterator<Item = Process>>(processes: I) -> Self {
        Self(processes.into_iter().collect())
    }
}

/// Some processes, in order.
pub(crate) struct Team<'a>(Vec<&'a Process>);

impl Team<'_> {
    /// Gives each an order, without waiting.
    pub(crate) fn order(&self, order: Order) {
        self.0.iter().for_each(|process| process.order(&order));
    }

    #[track_caller]
    pub(crate) fn outcomes(&self) -> Outcomes {
        Outcomes(self.0.iter().map(|process| process.outcome()).collect())
    }

    #[track_caller]
    pub(crate) fn run(&self, order: Order) -> Outcomes {
        self.order(order);
        self.outcomes()
    }

    /// Has the first make an id.
    #[track_caller]
    pub(crate) fn new_id(&self) -> Meeting {
        let made = Team(vec![self.0[0]]).run(Order::MakeId);
        Meeting::Id(made.expect_ok()[0].text.clone())
    }

    /// Orders them to join as the ranks of one job.
    pub(crate) fn order_join(&self, meeting: &Meeting) {
        for (rank, process) in self.0.iter().enumerate() {
            process.order(&Order::Join { meeting: meeting.clone(), rank, ranks: self.0.len() });
        }
    }

    #[track_caller]
    pub(crate) fn join(&self, meeting: &Meeting) -> Outcomes {
        self.order_join(meeting);
        self.outcomes()
    }

    /// Makes them a job, with an id from the first.
    #[track_caller]
    pub(crate) fn connect(&self) {
        self.expect_whole(&self.join(&self.new_id()));
    }

    /// Has them shrink to just themselves, and checks that the result works.
    #[track_caller]
    pub(crate) fn shrink(&self) {
        self.expect_whole(&self.run(Order::Shrink));
        self.expect_working();
    }

    /// Checks that they are all the ranks of their communicator, in order, and know their hosts.
    #[track_caller]
    pub(crate) fn expect_whole(&self, outcomes: &Outcomes) {
        let mut hosts: Vec<_> = self.0.iter().map(|process| process.host).collect();
        hosts.sort_unstable();
        hosts.dedup();
        for (rank, outcome) in outcomes.expect_ok().iter().enumerate() {
            let place = outcome.place.expect("it has a communicator");
            assert_eq!((place.rank, place.ranks, place.hosts), (rank, self.0.len(), hosts.len()));
        }
    }

    /// Checks a small and a large all-reduce, and a message from every rank to every other.
    #[track_caller]
    pub(crate) fn expect_working(&self) {
        for call in [Call::all_reduce(7), Call::all_reduce(300_007), Call::all_to_all(1021)] {
            self.run(Order::Call(call)).expect_ok();
        }
    }
}

impl<'a> FromIterator<&'a Process> for Team<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Process>>(processes: I) -> Self {
        Self(processes.into_iter().collect())
    }
}
