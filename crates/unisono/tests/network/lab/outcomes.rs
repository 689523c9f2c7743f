//! What a test expects of the ranks' answers to one order.

use std::ops::Deref;
use std::time::Duration;

use unisono::ErrorKind;

use crate::rank::{Failure, Outcome};

pub(crate) struct Outcomes(pub(super) Vec<Outcome>);

impl Outcomes {
    #[track_caller]
    pub(crate) fn expect_ok(&self) -> &Self {
        self.expect("success", |outcome| outcome.failure.is_none())
    }

    #[track_caller]
    pub(crate) fn expect_error(&self, kind: ErrorKind) -> &Self {
        self.expect_failure(&format!("an error of kind {kind:?}"), |failure| failure.is(kind))
    }

    #[track_caller]
    pub(crate) fn saying(&self, phrases: &[&str]) -> &Self {
        self.expect_failure(&format!("an error that says {phrases:?}"), |failure| {
            phrases.iter().all(|phrase| failure.message.contains(phrase))
        })
    }

    /// Checks that each error blames one of `culprits`, in its message too.
    #[track_caller]
    pub(crate) fn blaming(&self, culprits: &[usize]) -> &Self {
        self.expect_failure(&format!("an error that blames one of {culprits:?}"), |failure| {
            failure.rank.is_some_and(|rank| culprits.contains(&rank) && failure.names(rank))
        })
    }

    /// Checks that each ended within `limit` of the moment `start`.
    #[track_caller]
    pub(crate) fn within(&self, limit: Duration, start: Duration) -> &Self {
        let wanted = format!("an end within {limit:?} of {:.3}", start.as_secs_f64());
        self.expect(&wanted, |outcome| outcome.ended <= start + limit)
    }

    /// As [`Self::within`], from when the last of them began.
    #[track_caller]
    pub(crate) fn taking_under(&self, limit: Duration) -> &Self {
        self.within(limit, self.iter().map(|outcome| outcome.began).max().unwrap())
    }

    #[track_caller]
    pub(crate) fn expect_failure(&self, wanted: &str, test: impl Fn(&Failure) -> bool) -> &Self {
        self.expect(wanted, |outcome| outcome.failure.as_ref().is_some_and(&test))
    }

    #[track_caller]
    fn expect(&self, wanted: &str, test: impl Fn(&Outcome) -> bool) -> &Self {
        if let Some(outcome) = self.iter().find(|outcome| !test(outcome)) {
            panic!("expected {wanted}, but at {:.3} came {outcome}", outcome.ended.as_secs_f64());
        }
        self
    }
}

impl Deref for Outcomes {
    type Target = [Outcome];

    fn deref(&self) -> &[Outcome] {
        &self.0
    }
}
