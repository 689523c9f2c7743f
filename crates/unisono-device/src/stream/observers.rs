//! Who has work on a stream, and so must stay alive and be asked how it went.

use std::sync::Arc;

use unisono_types::Result;

use super::Stream;

/// The owner of work that can fail without the driver knowing, such as a communicator.
///
/// A stream holds its observers, so one that holds that stream lives until it is synchronised.
pub trait Observer: Send + Sync {
    /// The error of its failed work, if any.
    fn status(&self) -> Result<()>;

    /// Calls `launch`, which puts a graph that contains its work on `stream`, or refuses to.
    fn replay(&self, stream: &Stream, launch: &mut dyn FnMut() -> Result<()>) -> Result<()>;
}

/// A set of observers, each with the number of its latest registration.
#[derive(Default)]
pub(super) struct Observers {
    entries: Vec<(Arc<dyn Observer>, u64)>,
    registrations: u64,
}

impl Observers {
    pub(super) fn register(&mut self, observer: &Arc<dyn Observer>) {
        self.registrations += 1;
        match self.entries.iter_mut().find(|(known, _)| Arc::ptr_eq(known, observer)) {
            Some((_, latest)) => *latest = self.registrations,
            None => {
                self.entries.push((observer.clone(), self.registrations));
                // Observers may hold locks during a replay, so all graphs ask them in one order.
                self.entries.sort_by_key(|(observer, _)| Arc::as_ptr(observer).addr());
            }
        }
    }

    /// Calls `launch` inside the [`Observer::replay`] of each.
    pub(super) fn replay(
        &self,
        stream: &Stream,
        launch: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        fn nest(
            entries: &[(Arc<dyn Observer>, u64)],
            stream: &Stream,
            launch: &mut dyn FnMut() -> Result<()>,
        ) -> Result<()> {
            let Some(((first, _), rest)) = entries.split_first() else { return launch() };
            first.replay(stream, &mut || nest(rest, stream, launch))
        }
        nest(&self.entries, stream, launch)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<dyn Observer>> {
        self.entries.iter().map(|(observer, _)| observer)
    }

    /// A copy, so that threads that wait at the same time all hear of a failure.
    pub(super) fn snapshot(&self) -> Self {
        Self { entries: self.entries.clone(), registrations: self.registrations }
    }

    /// Removes those that have not registered since `snapshot`. It holds them, so none drops here.
    pub(super) fn forget(&mut self, snapshot: &Self) {
        self.entries.retain(|(_, latest)| *latest > snapshot.registrations);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Healthy;

    impl Observer for Healthy {
        fn status(&self) -> Result<()> {
            Ok(())
        }

        fn replay(&self, _: &Stream, launch: &mut dyn FnMut() -> Result<()>) -> Result<()> {
            launch()
        }
    }

    #[test]
    fn a_wait_forgets_only_those_with_no_later_work() {
        let [finished, again, late] = [(); 3].map(|()| Arc::new(Healthy) as Arc<dyn Observer>);
        let mut observers = Observers::default();
        for observer in [&finished, &again, &finished] {
            observers.register(observer);
        }
        let snapshot = observers.snapshot();
        assert_eq!(snapshot.iter().count(), 2);

        observers.register(&again);
        observers.register(&late);
        observers.forget(&snapshot);
        drop(snapshot);
        assert_eq!([&finished, &again, &late].map(Arc::strong_count), [1, 2, 2]);
    }
}
