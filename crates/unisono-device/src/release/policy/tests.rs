use super::*;

struct FakeStream(Mutex<Activity>);

impl FakeStream {
    fn watched_by(releaser: &Releaser, activity: Activity) -> Arc<Self> {
        let stream = Arc::new(Self(Mutex::new(activity)));
        releaser.watch(stream.clone());
        stream
    }

    fn set(&self, activity: Activity) {
        *lock(&self.0) = activity;
    }
}

impl Watched for FakeStream {
    fn activity(&self) -> Activity {
        *lock(&self.0)
    }
}

/// The names of the releases that have run.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<&'static str>>>);

impl Log {
    fn release(&self, name: &'static str) -> impl FnOnce() + Send + use<> {
        let log = self.clone();
        move || lock(&log.0).push(name)
    }

    fn names(&self) -> String {
        lock(&self.0).join(" ")
    }
}

struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

#[test]
fn releases_wait_until_every_stream_is_idle_at_once() {
    let (releaser, log) = (Releaser::new(), Log::default());
    let [first, second] = [Activity::Busy, Activity::Idle]
        .map(|activity| FakeStream::watched_by(&releaser, activity));
    releaser.retire(log.release("a"), ());
    first.set(Activity::Idle);
    second.set(Activity::Busy);
    releaser.retire(log.release("b"), ());
    assert_eq!((log.names().as_str(), releaser.has_unfinished()), ("", true));

    second.set(Activity::Idle);
    releaser.collect();
    assert_eq!((log.names().as_str(), releaser.has_unfinished()), ("a b", false));
}

#[test]
fn a_launch_in_progress_puts_releases_off_without_blocking_them() {
    let (releaser, log) = (Releaser::new(), Log::default());
    let launch = releaser.admit();
    releaser.retire(log.release("a"), ());
    assert_eq!(log.names(), "");
    drop(launch);
    releaser.collect();
    assert_eq!(log.names(), "a");
}

#[test]
fn dependents_drop_after_the_release_and_may_launch_and_retire() {
    static RELEASER: Releaser = Releaser::new();
    let log = Log::default();
    let (outer, inner) = (log.release("outer"), log.release("inner"));
    let release = || {
        assert!(RELEASER.gate.try_read().is_err(), "a launch could start during a release");
        outer();
    };
    let dependent = OnDrop(Some(|| {
        let _launch = RELEASER.gate.try_read().expect("a dependent cannot launch");
        RELEASER.retire(inner, ());
    }));
    RELEASER.retire(release, dependent);
    assert_eq!(log.names(), "outer inner");
}

#[test]
fn streams_that_are_gone_are_forgotten_even_behind_a_busy_one() {
    let releaser = Releaser::new();
    let streams = [Activity::Busy, Activity::Gone, Activity::Idle]
        .map(|activity| FakeStream::watched_by(&releaser, activity));
    releaser.retire(|| (), ());
    assert_eq!(streams.each_ref().map(Arc::strong_count), [2, 1, 2]);
}

#[test]
fn no_release_overlaps_work_under_contention() {
    const THREADS: usize = 4;
    const ROUNDS: usize = 2000;
    let releaser = Releaser::new();
    let streams =
        Arc::new([(); THREADS].map(|()| FakeStream::watched_by(&releaser, Activity::Idle)));
    let released = Arc::new(AtomicUsize::new(0));
    let work = |stream: &FakeStream| {
        for _ in 0..ROUNDS {
            let launch = releaser.admit();
            stream.set(Activity::Busy);
            drop(launch);
            std::thread::yield_now();
            stream.set(Activity::Idle);
            let (streams, released) = (streams.clone(), released.clone());
            let release = move || {
                assert!(streams.iter().all(|stream| stream.activity() == Activity::Idle));
                released.fetch_add(1, Ordering::Relaxed);
            };
            releaser.retire(release, ());
        }
    };
    std::thread::scope(|scope| streams.iter().for_each(|stream| _ = scope.spawn(|| work(stream))));
    releaser.collect();
    assert_eq!(released.load(Ordering::Relaxed), THREADS * ROUNDS);
}
