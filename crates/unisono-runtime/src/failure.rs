//! Fails a communicator, and words what went wrong.

use std::sync::{Arc, OnceLock, Weak};

use unisono_transport::{Cause, Report};
use unisono_types::{Collective, Error, ErrorKind, Fingerprint, Rank, Result};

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

    /// The communicator's failure, if it has had one.
    pub fn check(&self) -> Result<()> {
        match self.membership.upgrade() {
            Some(membership) => membership.audit(),
            None => self.failure.get().cloned().map_or(Ok(()), Err),
        }
    }
}

impl Membership {
    /// The communicator's failure, if it has had one.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.check_process()?;
        if self.board().has_failed() { Err(self.error()) } else { Ok(()) }
    }

    /// Refuses a forked copy, whose calls would corrupt the channels of the real rank.
    #[inline]
    pub(crate) fn check_process(&self) -> Result<()> {
        const FORKED: &str =
            "a communicator cannot be used after a fork; make a new one in the child";
        if self.creator.is_current() { Ok(()) } else { Err(Error::unsupported(FORKED)) }
    }

    /// This rank's complaint about `culprit` during `call`.
    pub(crate) fn report(&self, cause: Cause, culprit: Rank, call: Fingerprint) -> Report {
        Report { cause, reporter: self.rank, culprit, call, culprit_call: Fingerprint::default() }
    }

    /// This rank's complaint that `culprit` made `theirs` where it made `call` itself.
    pub(crate) fn mismatch(&self, culprit: Rank, call: Fingerprint, theirs: Fingerprint) -> Report {
        Report { culprit_call: theirs, ..self.report(Cause::Mismatch, culprit, call) }
    }

    /// Fails the communicator on every rank. Returns its first failure, which may be another.
    #[cold]
    pub(crate) fn fail(&self, report: Report) -> Error {
        self.board().fail(report);
        self.error()
    }

    /// Fails the communicator because this rank cannot go on with a call that it has begun.
    #[cold]
    pub(crate) fn break_down(&self, call: Fingerprint, error: Error) -> Error {
        if !self.board().has_failed() {
            let _ = self.failure.set(error);
        }
        self.fail(self.report(Cause::Broken, self.rank, call))
    }

    #[cold]
    fn error(&self) -> Error {
        let describe =
            || self.describe(&self.board().report().expect("the communicator has failed"));
        self.failure.get_or_init(describe).clone()
    }

    pub(crate) fn describe(&self, report: &Report) -> Error {
        let Report { reporter, culprit, call, culprit_call, .. } = *report;
        let process = &self.processes[culprit];
        let who = format!("rank {culprit} (host {}, pid {})", process.host, process.pid);
        let (kind, message) = match report.cause {
            Cause::Mismatch => (
                ErrorKind::Mismatch,
                format!(
                    "{who} made {culprit_call} where rank {reporter} made {call}; \
                     all ranks must make the same calls in the same order"
                ),
            ),
            Cause::Timeout => {
                let position = match culprit_call {
                    same if same == call => "it has begun the call, but stalled".to_owned(),
                    Fingerprint { call: 0, .. } => "it has not made the matching call".to_owned(),
                    latest => format!("its latest call was {latest}"),
                };
                let limit = match reporter == self.rank {
                    true => format!(" of {}", humantime::format_duration(self.settings.timeout)),
                    false => String::new(),
                };
                let is_pair =
                    call.signature().is_some_and(|it| it.collective == Collective::SendRecv);
                let advice = match is_pair {
                    true => {
                        "if both ranks send first, or both receive first, put the calls in a group"
                    }
                    false => "see what that rank is doing",
                };
                let message = format!(
                    "{who} kept rank {reporter} waiting past the timeout{limit} in {call}: {position}; \
                     {advice}, or raise UNISONO_TIMEOUT if it is only slow"
                );
                (ErrorKind::Timeout, message)
            }
            Cause::Died if call.call == 0 => (
                ErrorKind::PeerLost,
                format!(
                    "{who} exited without dropping its communicator; see its output for the reason"
                ),
            ),
            Cause::Died => (
                ErrorKind::PeerLost,
                format!(
                    "{who} exited while rank {reporter} needed it for {call}; see its output for the reason"
                ),
            ),
            Cause::Left => (
                ErrorKind::PeerLost,
                format!(
                    "{who} dropped its communicator while rank {reporter} needed it for {call}; \
                     see whether it skipped that call or failed before it"
                ),
            ),
            Cause::Aborted => (
                ErrorKind::Aborted,
                format!("{who} aborted the communicator; drop it and make a new one"),
            ),
            Cause::Broken => (
                ErrorKind::PeerLost,
                format!("{who} could not go on with {call}; its own error gives the reason"),
            ),
        };
        Error::new(kind, message).blaming(culprit)
    }
}
