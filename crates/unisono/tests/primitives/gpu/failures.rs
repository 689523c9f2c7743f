//! A kernel's waits end, and the host learns why.

use std::sync::Barrier;

use unisono::ErrorKind;

use super::{Actor, Arguments, BLOCKS, Bench, Scene};
use crate::{SHORT_TIMEOUT, assert_fails, on_host, run};

#[test]
fn a_wait_ends_at_the_timeout() {
    let Some(bench) = Bench::take() else { return };
    // Compiling would not fit in the short timeout.
    run([bench.builder()], |comm| drop(Actor::new(comm, &bench.gpu)));
    let is_over = Barrier::new(2);
    // On two hosts, so that finding the culprit takes a question to the other.
    run([0, 1].map(|host| on_host(bench.builder().timeout(SHORT_TIMEOUT), host)), |comm| {
        let actor = Actor::new(comm, &bench.gpu);
        let waits = actor.comm.rank() == 0;
        let outcome = waits.then(|| actor.perform(&actor.arguments(Scene::Wait, 0, 0)));
        is_over.wait();
        let outcome = outcome.unwrap_or_else(|| actor.comm.barrier());
        let error = assert_fails(outcome, ErrorKind::Timeout, "signal or packets have not come");
        assert_eq!(error.rank(), Some(1));
    });
}

#[test]
fn an_abort_ends_a_wait_for_packets() {
    let Some(bench) = Bench::take() else { return };
    let is_waiting = Barrier::new(2);
    run(bench.spread(2), |comm| {
        let actor = bench.actor(comm);
        if actor.comm.rank() == 1 {
            is_waiting.wait();
            return actor.comm.abort();
        }
        let enqueued = actor.enqueue(1, &actor.arguments(Scene::WaitForPackets, 0, 32));
        is_waiting.wait();
        let outcome = enqueued.and_then(|()| actor.finish());
        assert_eq!(assert_fails(outcome, ErrorKind::Aborted, "aborted").rank(), Some(1));
    });
}

#[test]
fn a_rank_that_leaves_is_named_once_its_signals_are_used_up() {
    let Some(bench) = Bench::take() else { return };
    let has_left = Barrier::new(2);
    run(bench.spread(2), |comm| {
        let actor = bench.actor(comm);
        if actor.comm.rank() == 1 {
            let outcome = actor.perform(&actor.arguments(Scene::Signal, 0, 0));
            drop(actor);
            has_left.wait();
            return outcome.unwrap();
        }
        has_left.wait();
        let wait = actor.arguments(Scene::Wait, 0, 0);
        actor.perform(&wait).unwrap();
        let error = assert_fails(actor.perform(&wait), ErrorKind::PeerLost, "dropped");
        assert_eq!(error.rank(), Some(1));
    });
}

/// Makes rank 0's arguments wrong, and gives the blocks to launch.
type Mistake = fn(&Actor, &mut Arguments) -> u32;

#[test]
fn a_kernels_mistakes_are_named() {
    let Some(bench) = Bench::take() else { return };
    let mistakes: [(Scene, Mistake, &str); 7] = [
        (
            Scene::PutAt,
            |_, it| {
                it.offset = 5 * Actor::ROOM - 8;
                1
            },
            "16 bytes at offset 7864312 do not fit",
        ),
        (
            Scene::PutAt,
            |_, it| {
                it.peer = 9;
                1
            },
            "rank 9, but there are 3",
        ),
        (
            Scene::PutAt,
            |_, it| {
                it.peer = 2;
                1
            },
            "rank 2's memory is not mapped here",
        ),
        (Scene::Wait, |_, _| BLOCKS + 1, "lane 3, but the semaphores have 3"),
        (
            Scene::Wait,
            |actor, it| {
                it.semaphores = actor.proxy.handle();
                1
            },
            "a Proxy of version 1 for a Semaphores",
        ),
        (
            Scene::WaitForPackets,
            |_, it| {
                it.offset = 8;
                1
            },
            "needs multiples of 16",
        ),
        (
            Scene::WaitForPackets,
            |_, it| {
                it.peer = 0;
                1
            },
            "flag cannot be 0",
        ),
    ];
    for (scene, make, words) in mistakes {
        let (is_ready, is_over) = (Barrier::new(3), Barrier::new(3));
        run([0, 0, 1].map(|host| on_host(bench.builder(), host)), |comm| {
            let actor = Actor::new(comm, &bench.gpu);
            is_ready.wait();
            let outcome = (actor.comm.rank() == 0).then(|| {
                let mut arguments = actor.arguments(scene, 0, 16);
                let blocks = make(&actor, &mut arguments);
                actor.enqueue(blocks, &arguments).and_then(|()| actor.finish())
            });
            is_over.wait();
            let error = match outcome {
                Some(outcome) => assert_fails(outcome, ErrorKind::InvalidArgument, words),
                None => assert_fails(actor.comm.barrier(), ErrorKind::PeerLost, words),
            };
            assert_eq!(error.rank(), Some(0));
        });
    }
}
