//! What bounds the waits of set-up.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use unisono_types::Error;

use crate::Waiter;

/// A member that has just finished set-up may leave before its last message is read.
const GRACE: Duration = Duration::from_millis(250);

/// Tells of the loss of an expected rank, for ranks that already know each other.
pub type Alarm = Arc<dyn Fn() -> Option<Error> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Patience {
    pub(super) timeout: Duration,
    pub(super) alarm: Option<Alarm>,
}

impl Patience {
    /// `None` at the deadline.
    pub(super) async fn until<T>(
        &self,
        deadline: Instant,
        task: impl Future<Output = T>,
    ) -> Result<Option<T>, Error> {
        tokio::select! {
            biased;
            outcome = task => Ok(Some(outcome)),
            () = tokio::time::sleep_until(deadline) => Ok(None),
            error = self.alarmed() => Err(error),
        }
    }

    async fn alarmed(&self) -> Error {
        let Some(alarm) = &self.alarm else { return std::future::pending().await };
        loop {
            sleep(Waiter::NAP).await;
            if let Some(error) = alarm() {
                sleep(GRACE).await;
                return error;
            }
        }
    }
}
