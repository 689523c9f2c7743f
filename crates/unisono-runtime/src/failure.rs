//! Fails a communicator, and tells of its failure.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use unisono_observe::log;
use unisono_transport::{Cause, Creator, Report};
use unisono_types::{Error, Fingerprint, Rank, Result};

use crate::diagnosis::is_collective;
use crate::membership::Membership;

/// Aborts a communicator, or asks after its health, from any thread.
#[derive(Clone)]
pub struct Control {
    /// Weak, so that a handle does not keep its rank from leaving.
    membership: Weak<Membership>,
    failure: Arc<OnceLock<Error>>,
}

impl Control {
    pub(crate) fn new(membership: &Arc<Membership>) -> Self {
        Self { membership: Arc::downgrade(membership), failure: membership.failure.clone() }
    }

    /// Fails the communicator on every rank, and frees every call that waits.
    pub fn abort(&self) {
        if let Some(membership) = self.membership.upgrade().filter(|it| it.creator.is_current()) {
            membership.fail(membership.report(
                Cause::Aborted,
                membership.rank,
                Fingerprint::default(),
            ));
        }
    }

    /// The communicator's failure, if it has had one, or else the exit of a rank.
    pub fn check(&self) -> Result<()> {
        self.ask(|membership| membership.audit().and_then(|()| membership.check_for_exits()))
    }

    /// As [`Self::check`], but a rank that has exited is no error until it is needed.
    pub fn check_calls(&self) -> Result<()> {
        self.ask(Membership::audit)
    }

    /// Only a failure that has been found already, which takes nanoseconds.
    pub fn failure(&self) -> Result<()> {
        self.ask(Membership::check)
    }

    fn ask(&self, question: impl FnOnce(&Membership) -> Result<()>) -> Result<()> {
        match self.membership.upgrade() {
            Some(membership) => question(&membership),
            None => self.failure.get().cloned().map_or(Ok(()), Err),
        }
    }
}

/// When one communicator of a group fails, the calls of the others get a moment to end, and then
/// fail too. Their peers may have had the same error, and so never make them.
#[derive(Default)]
pub(crate) struct SharedFate(Option<(Error, Instant)>);

impl SharedFate {
    const MOMENT: Duration = Duration::from_secs(1);

    pub(crate) fn share<'a>(
        &mut self,
        failure: Option<&Error>,
        unfinished: impl Iterator<Item = &'a Membership>,
    ) {
        let Some(failure) = failure else { return };
        let (cause, since) = self.0.get_or_insert_with(|| (failure.clone(), Instant::now()));
        if since.elapsed() > Self::MOMENT {
            let message = format!("its group gave up because another communicator failed: {cause}");
            let error = Error::new(cause.kind(), message);
            unfinished.for_each(|it| _ = it.break_down(Fingerprint::default(), error.clone()));
        }
    }

    pub(crate) fn cause(self) -> Option<Error> {
        self.0.map(|(cause, _)| cause)
    }
}

/// Refuses a forked copy, whose calls would corrupt the channels of the real rank.
#[inline]
pub(crate) fn check_process(creator: Creator) -> Result<()> {
    const FORKED: &str = "a communicator cannot be used after a fork; make a new one in the child";
    if creator.is_current() { Ok(()) } else { Err(Error::unsupported(FORKED)) }
}

impl Membership {
    /// The communicator's failure, if it has had one.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.check_process()?;
        if self.board().has_failed() { Err(self.error()) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn check_process(&self) -> Result<()> {
        check_process(self.creator)
    }

    /// This rank's complaint about `culprit` during `call`.
    pub(crate) fn report(&self, cause: Cause, culprit: Rank, call: Fingerprint) -> Report {
        Report { call, ..Report::new(cause, self.rank, culprit) }
    }

    /// This rank's complaint that `culprit` made `theirs` where it made `call` itself.
    pub(crate) fn mismatch(&self, culprit: Rank, call: Fingerprint, theirs: Fingerprint) -> Report {
        Report { culprit_call: theirs, ..self.report(Cause::Mismatch, culprit, call) }
    }

    /// Fails the communicator on every rank. Returns its first failure, which may be another.
    #[cold]
    pub(crate) fn fail(&self, report: Report) -> Error {
        if report.cause == Cause::Mismatch && is_collective(report.call) {
            self.endpoint.dispute(report);
        } else {
            self.endpoint.fail(&report);
        }
        self.error()
    }

    /// Fails the communicator because this rank cannot go on with a call that it has begun.
    #[cold]
    pub(crate) fn break_down(&self, call: Fingerprint, error: Error) -> Error {
        let detail = error.to_string();
        if !self.board().has_failed() {
            let _ = self.failure.set(error);
        }
        self.fail(Report { detail, ..self.report(Cause::Broken, self.rank, call) })
    }

    #[cold]
    fn error(&self) -> Error {
        let describe = || {
            // A rank of this host may have been killed between posting it and spreading it.
            self.endpoint.spread_failure();
            let error = self.describe(&self.board().report().expect("the communicator has failed"));
            log!(Failure, Info, "rank {} fails: {error}", self.rank);
            if let Some(trace) = &self.trace {
                trace.instant(0, &error);
                trace.flush();
            }
            error
        };
        self.failure.get_or_init(describe).clone()
    }
}
