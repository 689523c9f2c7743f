//! The primitives: on the host, in kernels, and under the GPU executor.

mod emulator;
mod gpu;
mod header;
mod host;
mod host_failures;

use std::time::Duration;

use unisono::{Communicator, CommunicatorBuilder, Error, ErrorKind, UniqueId};

#[path = "../../examples/05_ping_pong.rs"]
mod ping_pong;

#[test]
fn the_ping_pong_example_runs() {
    ping_pong::main().unwrap();
}

/// A fault ends a test after this, with the library's error.
const TIMEOUT: Duration = Duration::from_secs(30);
/// For the tests that wait for it. Joining must fit in it too.
const SHORT_TIMEOUT: Duration = Duration::from_secs(3);

fn builder() -> CommunicatorBuilder {
    Communicator::builder().timeout(TIMEOUT).set("interface", "lo").set("island_library", "none")
}

/// Ranks on different hosts reach each other by TCP on loopback.
fn on_host(builder: CommunicatorBuilder, host: usize) -> CommunicatorBuilder {
    builder.set("host_id", format_args!("host-{host}"))
}

/// Runs `body` on a thread for each of `builders`.
fn run(
    builders: impl IntoIterator<Item = CommunicatorBuilder>,
    body: impl Fn(Communicator) + Sync,
) {
    let (builders, id) = (Vec::from_iter(builders), &UniqueId::local().unwrap());
    let (ranks, body) = (builders.len(), &body);
    std::thread::scope(|threads| {
        for (rank, builder) in builders.into_iter().enumerate() {
            threads.spawn(move || body(builder.join(id, rank, ranks).unwrap()));
        }
    });
}

/// Bytes that tell ranks, steps and places apart.
fn pattern(rank: usize, step: usize, bytes: usize) -> Vec<u8> {
    (0..bytes).map(|at| (at % 251 + 7 * rank + 31 * step + at / 1009) as u8).collect()
}

#[track_caller]
fn assert_same<T: PartialEq + std::fmt::Debug>(found: &[T], wanted: &[T], what: &str) {
    assert_eq!(found.len(), wanted.len(), "{what}");
    let mut wrong = (0..found.len()).filter(|&at| found[at] != wanted[at]);
    if let Some(at) = wrong.next() {
        let (count, len) = (1 + wrong.count(), found.len());
        panic!(
            "{what}: {count} of {len} differ, first at {at}: {:?} for {:?}",
            found[at], wanted[at]
        );
    }
}

#[track_caller]
fn assert_fails<T>(outcome: unisono::Result<T>, kind: ErrorKind, words: &str) -> Error {
    let Err(error) = outcome else { panic!("it succeeded, in place of {kind:?}: {words}") };
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{error:?}\nlacks {kind:?}: {words}"
    );
    error
}
