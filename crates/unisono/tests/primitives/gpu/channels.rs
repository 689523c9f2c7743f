//! Kernels move data, in graphs that are launched again and again.

use unisono::primitives::{PortChannel, RegisteredMemory, Semaphores};

use super::{Actor, BLOCKS, Bench, Scene};
use crate::{assert_same, builder, on_host, pattern, run};

const STEPS: usize = 3;

/// Plays `scene` for each offset and size. `check` gets those, what was sent, and what should arrive.
fn replay(
    actor: &Actor,
    scene: Scene,
    shapes: &[(usize, usize)],
    check: impl Fn(usize, &[u8], &[u8]),
) {
    let (rank, ranks) = (actor.comm.rank(), actor.comm.ranks());
    for (number, &(offset, bytes)) in shapes.iter().enumerate() {
        let arguments = actor.arguments(scene, offset, bytes);
        let graph = actor.stream.capture(|| actor.enqueue(BLOCKS, &arguments)).unwrap();
        for step in STEPS * number..STEPS * (number + 1) {
            let [own, theirs] =
                [rank, (rank + ranks - 1) % ranks].map(|it| pattern(it, step, bytes));
            actor.memory.write(0, &own).and_then(|()| actor.comm.barrier()).unwrap();
            graph.launch().and_then(|()| actor.finish()).unwrap();
            check(offset, &own, &theirs);
        }
    }
    actor.comm.barrier().unwrap();
}

pub(super) fn put_and_get(actor: &Actor) {
    let shapes = [(0, 100_000), (16, 5), (4, 4099), (3, 777), (0, 0)];
    replay(actor, Scene::PutAndGet, &shapes, |offset, own, theirs| {
        assert_same(&actor.contents(1, offset, own.len()), theirs, "put");
        assert_same(&actor.contents(2, 0, own.len()), own, "get");
    });
}

#[test]
fn puts_and_gets_at_any_alignment() {
    let Some(bench) = Bench::take() else { return };
    run(bench.spread(3), |comm| put_and_get(&bench.actor(comm)));
}

#[test]
fn memory_of_the_callers_own_is_reached() {
    let Some(bench) = Bench::take() else { return };
    run(vec![bench.builder(); 2], |comm| {
        let buffer = bench.gpu.stream().unwrap().zeros::<u8>(5 * Actor::ROOM).unwrap();
        buffer.stream().synchronize().unwrap();
        // SAFETY: the buffer outlives the last barrier, after which no rank uses the memory.
        let memory = unsafe { RegisteredMemory::from_raw(&comm, buffer.as_ptr(), buffer.len()) };
        put_and_get(&Actor::with_memory(comm, &bench.gpu, memory.unwrap()));
    });
}

#[test]
fn packets_of_an_earlier_replay_are_not_taken() {
    let Some(bench) = Bench::take() else { return };
    // With two, each puts and takes by one semaphore.
    run(bench.spread(2), |comm| {
        let actor = bench.actor(comm);
        replay(&actor, Scene::Packets, &[(0, 20_008), (0, 8)], |_, _, theirs| {
            assert_same(&actor.contents(1, 0, theirs.len()), theirs, "packets");
        });
    });
}

/// The sizes of the pieces and of the whole. The first makes more requests than the queue holds.
fn through_ports(bench: &Bench, hosts: [usize; 3]) {
    run(bench.spread(3).into_iter().zip(hosts).map(|(it, host)| on_host(it, host)), |comm| {
        let actor = bench.actor(comm);
        replay(&actor, Scene::Port, &[(7, 8000), (1 << 30, Actor::ROOM)], |_, _, theirs| {
            assert_same(&actor.contents(2, 0, theirs.len()), theirs, "port");
        });
    });
}

#[test]
fn ports_drive_copy_engines() {
    let Some(bench) = Bench::take() else { return };
    through_ports(&bench, [0; 3]);
}

#[test]
fn ports_reach_other_hosts() {
    let Some(bench) = Bench::take() else { return };
    through_ports(&bench, [0, 0, 1]);
}

#[test]
fn ports_join_a_gpu_to_a_cpu_rank() {
    const BYTES: usize = 5000;
    let Some(bench) = Bench::take() else { return };
    run([bench.builder(), builder()], |comm| {
        if comm.rank() == 0 {
            let actor = Actor::new(comm, &bench.gpu);
            actor.memory.write(0, &pattern(0, 0, BYTES)).unwrap();
            actor.enqueue(1, &actor.arguments(Scene::Port, BYTES, BYTES)).unwrap();
            actor.finish().unwrap();
            return assert_same(&actor.contents(2, 0, BYTES), &pattern(0, 0, BYTES), "the echo");
        }
        let memory = RegisteredMemory::new(&comm, 5 * Actor::ROOM).unwrap();
        let semaphore = Semaphores::new(&comm, BLOCKS as usize).unwrap().with(0, 0).unwrap();
        let port = PortChannel::new(semaphore, &memory, &memory).unwrap();
        port.wait().and_then(|()| port.put(Actor::ROOM, Actor::ROOM, BYTES)).unwrap();
        port.signal().unwrap();
    });
}
