//! What bounds the waits of set-up.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use unisono_types::Error;

use crate::monitor::Monitor;
use crate::{AwakeClock, Waiter};

/// A member that has just finished set-up may leave before its last message is read.
const GRACE: Duration = Duration::from_millis(250);

/// Tells of the loss of an expected rank, for ranks that already know each other.
pub type Alarm = Arc<dyn Fn() -> Option<Error> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Patience {
    pub(super) timeout: Duration,
    pub(super) alarm: Option<Alarm>,
    clock: Arc<AwakeClock>,
}

impl Patience {
    pub(super) fn new(monitor: &Monitor, timeout: Duration, alarm: Option<Alarm>) -> Self {
        let clock = Arc::new(AwakeClock::start());
        let ticking = Arc::downgrade(&clock);
        let tick = move || ticking.upgrade().map(|clock| clock.read()).is_some();
        monitor.repeat(AwakeClock::LONGEST_GAP / 2, tick);
        Self { timeout, alarm, clock }
    }

    /// The time that deadlines are in.
    pub(super) fn now(&self) -> Duration {
        self.clock.read()
    }

    /// `None` at the deadline.
    pub(super) async fn until<T>(
        &self,
        deadline: Duration,
        task: impl Future<Output = T>,
    ) -> Result<Option<T>, Error> {
        tokio::select! {
            biased;
            outcome = task => Ok(Some(outcome)),
            () = self.sleep_until(deadline) => Ok(None),
            error = self.alarmed() => Err(error),
        }
    }

    async fn sleep_until(&self, deadline: Duration) {
        while let Some(left) = deadline.checked_sub(self.now()) {
            sleep(left).await;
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
