//! Runs one scenario on threads or processes, with buffers on the host or on a GPU.

mod held;
mod islands;
mod lockstep;
mod member;
mod policy;
mod processes;

use std::cell::Cell;
use std::io::Write;
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use std::{env, thread};

use unisono::{Communicator, CommunicatorBuilder, Error, ErrorKind, Gpu, Result, UniqueId};

pub(crate) use held::Held;
pub(crate) use islands::Runner;
pub(crate) use member::Member;
pub(crate) use policy::{file_with, policy};

/// How long a rank waits for another. A fault ends a test after this, with the library's error.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

/// Ends a test that hangs in spite of [`TIMEOUT`].
const TEST_LIMIT: Duration = Duration::from_secs(120);

thread_local! {
    /// The name of the test that this thread runs.
    static TEST: Cell<&'static str> = const { Cell::new("") };
}

/// Where the buffers lie.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Memory {
    Heap,
    Shared,
    /// Rank 0 uses shared buffers, rank 1 the heap, and rank 2 each in turn; and so on.
    Mixed,
    OneGpu,
    /// Even ranks share a GPU, and odd ones have none.
    GpuAndHeap,
    /// Each island has the next of these, if there is more than one.
    Islands(&'static [Runner]),
}

/// Which GPU a rank has, if it has one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spread {
    /// The first.
    None,
    /// Ranks take the visible ones in turn.
    InTurn,
    /// The same, and a rank's process sees no other, as under Slurm or Ray.
    Hidden,
}

/// One way of running a job.
#[derive(Clone, Copy)]
pub(crate) struct Setup {
    processes: bool,
    memory: Memory,
    setting: Option<(&'static str, &'static str)>,
    pub(crate) spans_hosts: bool,
    spread: Spread,
    /// Among the tests of this process that have islands.
    number: usize,
}

impl Setup {
    pub(crate) const fn threads(memory: Memory) -> Self {
        let spread = Spread::None;
        Self { processes: false, memory, setting: None, spans_hosts: false, spread, number: 0 }
    }

    pub(crate) const fn processes(memory: Memory) -> Self {
        Self { processes: true, ..Self::threads(memory) }
    }

    pub(crate) const fn with(self, name: &'static str, value: &'static str) -> Self {
        Self { setting: Some((name, value)), ..self }
    }

    /// Spreads the ranks over hosts, which reach each other by TCP on loopback. With islands, it
    /// spreads each one that a library runs.
    pub(crate) const fn across_hosts(self) -> Self {
        Self { spans_hosts: true, ..self }
    }

    pub(crate) const fn spread(self, spread: Spread) -> Self {
        Self { spread, ..self }
    }

    /// Hosts are uneven, and their ranks interleaved.
    pub(crate) fn host_of(self, rank: usize) -> usize {
        let host = [0, 1, 1, 0, 2, 1, 3, 2][rank];
        match self.runners() {
            [] if self.spans_hosts => host,
            runners => host % runners.len().max(1),
        }
    }

    pub(crate) fn runners(self) -> &'static [Runner] {
        if let Memory::Islands(runners) = self.memory { runners } else { &[] }
    }

    pub(crate) fn has_nccl(self) -> bool {
        self.runners().contains(&Runner::Nccl)
    }

    /// Enough for every island to have ranks, and the first two several.
    pub(crate) fn fewest_ranks(self) -> usize {
        if self.runners().len() > 1 { 6 } else { 3 }
    }

    pub(crate) fn runner(self, rank: usize) -> Option<Runner> {
        self.runners().get(self.host_of(rank)).copied()
    }

    pub(crate) fn on_gpu(self) -> bool {
        matches!(self.memory, Memory::OneGpu | Memory::GpuAndHeap)
            || self.runners().iter().any(|it| it.has_gpu())
    }

    /// Picks for the host, for threads on a GPU, or for processes, which take turns on a GPU.
    /// Libraries are as slow to start.
    pub(crate) fn afford<T>(self, host: T, gpu_threads: T, gpu_processes: T) -> T {
        match (self.on_gpu() || !self.runners().is_empty(), self.processes) {
            (false, _) => host,
            (true, false) => gpu_threads,
            (true, true) => gpu_processes,
        }
    }

    /// Runs `scenario` as the test at `path`, unless this machine lacks the GPUs for it.
    pub(crate) fn test(self, path: &'static str, scenario: fn(Self)) {
        if (self.on_gpu() && !self.has_gpus()) || !self.runners().iter().all(|it| it.is_available())
        {
            return;
        }
        let name = path.split_once("::").expect("a path starts with the crate").1;
        TEST.set(name);
        let (_running, ended) = channel::<()>();
        thread::spawn(move || {
            let limit = if lockstep::is_asked_for() { 5 * TEST_LIMIT } else { TEST_LIMIT };
            if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                say(&format!("{name} still runs after {limit:?}"));
                std::process::abort();
            }
        });
        static WITH_ISLANDS: AtomicUsize = AtomicUsize::new(0);
        let number = WITH_ISLANDS.fetch_add(usize::from(!self.runners().is_empty()), Relaxed);
        scenario(Self { number: number % 128, ..self });
    }

    fn has_gpus(self) -> bool {
        static NONE: Once = Once::new();
        static UNASKED: Once = Once::new();
        if self.spread != Spread::None && env::var_os("UNISONO_TEST_SEVERAL_GPUS").is_none() {
            UNASKED.call_once(|| say("several_gpus:: skipped: scripts/test-several-gpus runs it"));
            return false;
        }
        if let Err(error) = Gpu::open(0) {
            let required = env::var("UNISONO_TEST_REQUIRE_GPU").is_ok_and(|value| value == "1");
            assert!(!required, "a GPU is required, but {error}");
            NONE.call_once(|| say(&format!("gpu:: skipped: {error}")));
            return false;
        }
        // Ranks that are processes get it when they are started.
        let has_nccl_threads = !self.processes && self.has_nccl();
        let needs = ["NCCL_MULTI_RANK_GPU_ENABLE", "NCCL_MAX_CTAS"];
        if has_nccl_threads && needs.iter().any(|name| env::var_os(name).is_none()) {
            say("nccl_threads:: skipped: it needs NCCL_MULTI_RANK_GPU_ENABLE=1 NCCL_MAX_CTAS=8");
            return false;
        }
        true
    }

    pub(crate) fn gpu(self, rank: usize) -> Option<Gpu> {
        let has_gpu = match self.memory {
            Memory::OneGpu => true,
            Memory::GpuAndHeap => rank.is_multiple_of(2),
            _ => self.runner(rank).is_some_and(Runner::has_gpu),
        };
        has_gpu.then(|| Gpu::open(rank % self.gpus()).unwrap())
    }

    /// How many the ranks are spread over.
    pub(crate) fn gpus(self) -> usize {
        if self.spread == Spread::None { 1 } else { Gpu::count().unwrap() }
    }

    /// A rank keeps its device through all jobs of a test, and shares it with no other test.
    fn stand_in_device(self, rank: usize) -> usize {
        8 * self.number + rank
    }

    /// A builder with this setup's settings, and the GPU of `rank`.
    pub(crate) fn builder(self, rank: usize) -> CommunicatorBuilder {
        // Random calls would have hundreds of kernels compiled, so tests ask for them where they matter.
        let mut builder = Communicator::builder().timeout(TIMEOUT).set("gpu_specialise", "off");
        if let Some((name, value)) = self.setting {
            builder = builder.set(name, value);
        }
        if let Some(runner) = self.runner(rank) {
            builder = runner.configure(builder, self.stand_in_device(rank));
            builder = builder.set("interface", "lo").set("island", self.host_of(rank));
            if self.spans_hosts && runner.has_library() {
                builder = builder.set("host_id", rank % 2);
            }
        } else if self.spans_hosts {
            builder = builder.set("interface", "lo").set("host_id", self.host_of(rank));
        }
        if self.spread != Spread::None {
            // Contexts on many GPUs take long to make, and so does NCCL's search for its rings.
            builder = builder.timeout(4 * TIMEOUT);
            if self.runners().is_empty() {
                builder = builder.set("island_library", "none");
            }
        }
        if lockstep::is_asked_for() {
            // The checker takes seconds over each kernel that it has not seen.
            builder = builder.timeout(6 * TIMEOUT);
        }
        match self.gpu(rank) {
            Some(gpu) => builder.gpu(&gpu),
            None => builder,
        }
    }

    /// All ranks of a job in this process.
    pub(crate) fn members(self, ranks: usize) -> Vec<Member> {
        if self.spans_hosts || matches!(self.memory, Memory::GpuAndHeap | Memory::Islands(_)) {
            let id = &UniqueId::local().unwrap();
            let join = |rank| Member::new(self, self.builder(rank).join(id, rank, ranks).unwrap());
            return thread::scope(|threads| {
                let joining: Vec<_> =
                    (0..ranks).map(|rank| threads.spawn(move || join(rank))).collect();
                joining.into_iter().map(|thread| thread.join().unwrap()).collect()
            });
        }
        let gpus: Option<Vec<_>> = (0..ranks).map(|rank| self.gpu(rank)).collect();
        let communicators = match gpus {
            Some(gpus) => self.builder(0).local_on(&gpus),
            None => self.builder(0).local(ranks),
        };
        communicators.unwrap().into_iter().map(|comm| Member::new(self, comm)).collect()
    }

    /// Runs `body` on each rank of a new job, and fails if it panics on any.
    ///
    /// A rank that is a process runs the scenario anew and skips all jobs but its own, so a
    /// scenario must start the same jobs each time.
    pub(crate) fn run(self, ranks: usize, body: impl Fn(Member) + Sync) {
        if self.processes {
            processes::run(self, ranks, &body);
        } else {
            run_threads(self.members(ranks), &body);
        }
    }
}

/// Names each thread after its rank, which a panic then shows.
fn run_threads(members: Vec<Member>, body: &(impl Fn(Member) + Sync)) {
    thread::scope(|threads| {
        for member in members {
            member.lockstep.is_on.set(lockstep::is_asked_for());
            let name = format!("{}, rank {} of {}", TEST.get(), member.rank, member.ranks);
            thread::Builder::new().name(name).spawn_scoped(threads, || body(member)).unwrap();
        }
    });
}

/// Writes past the test runner's capture, which would hide the lines of a test that passes.
fn say(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// The error of `outcome`, which must be of this `kind` and contain each of `phrases`.
#[track_caller]
pub(crate) fn expect_error<T>(outcome: Result<T>, kind: ErrorKind, phrases: &[&str]) -> Error {
    let Err(error) = outcome else { panic!("success instead of {kind:?} with {phrases:?}") };
    let message = error.to_string();
    assert!(
        error.kind() == kind && phrases.iter().all(|phrase| message.contains(phrase)),
        "expected {kind:?} with {phrases:?}, but got {error:?}"
    );
    error
}

/// Describes where two slices differ, if they do.
pub(crate) fn difference<T: unisono::Pod>(found: &[T], expected: &[T]) -> Option<String> {
    assert_eq!(found.len(), expected.len());
    if bytemuck::cast_slice::<T, u8>(found) == bytemuck::cast_slice::<T, u8>(expected) {
        return None;
    }
    let differs = |&at: &usize| bytemuck::bytes_of(&found[at]) != bytemuck::bytes_of(&expected[at]);
    let hex = |value: &T| -> String {
        bytemuck::bytes_of(value).iter().rev().map(|byte| format!("{byte:02x}")).collect()
    };
    let wrong: Vec<_> = (0..found.len()).filter(differs).collect();
    let (first, last) = (wrong[0], wrong[wrong.len() - 1]);
    Some(format!(
        "{} of {} elements are wrong, from index {first} to {last}; the first is 0x{}, not 0x{}",
        wrong.len(),
        found.len(),
        hex(&found[first]),
        hex(&expected[first]),
    ))
}
