//! A CPU rank's waits end, and name the rank.

use std::process::{Child, Command};
use std::sync::Barrier;

use unisono::primitives::{MemoryChannel, PortChannel, RegisteredMemory, Semaphore, Semaphores};
use unisono::{Communicator, ErrorKind, UniqueId};

use crate::{SHORT_TIMEOUT, assert_fails, builder, on_host, run};

const ID: &str = "UNISONO_TEST_ID";

fn semaphore(comm: &Communicator) -> Semaphore {
    Semaphores::new(comm, 1).unwrap().with(1 - comm.rank(), 0).unwrap()
}

fn channel(comm: &Communicator) -> (RegisteredMemory, MemoryChannel) {
    let memory = RegisteredMemory::new(comm, 64).unwrap();
    let channel = MemoryChannel::new(semaphore(comm), &memory, &memory).unwrap();
    (memory, channel)
}

/// Runs `test` again in another process, where `child_id` gives `id`.
fn start_child(test: &str, id: &UniqueId) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--quiet", test]).env(ID, id.to_string()).spawn().unwrap()
}

fn child_id() -> Option<UniqueId> {
    std::env::var(ID).ok().map(|id| id.parse().unwrap())
}

#[test]
fn a_signal_on_another_lane_does_not_prevent_the_timeout() {
    let is_over = Barrier::new(2);
    run(vec![builder().timeout(SHORT_TIMEOUT); 2], |comm| {
        let semaphores = Semaphores::new(&comm, 2).unwrap();
        let own = semaphores.with(1 - comm.rank(), comm.rank()).unwrap();
        let outcome = if comm.rank() == 0 { own.wait() } else { own.signal() };
        is_over.wait();
        let error =
            assert_fails(outcome.and(own.signal()), ErrorKind::Timeout, "kept rank 0 waiting");
        assert!(error.to_string().contains("the lane"), "{error}");
        assert_eq!(error.rank(), Some(1));
    });
}

#[test]
fn ranks_that_wait_for_each_others_packets_are_told_of_flags_and_not_of_groups() {
    run(vec![builder().timeout(SHORT_TIMEOUT); 2], |comm| {
        let (_, channel) = channel(&comm);
        let outcome =
            channel.put_packets(16, 0, 8, 1).and_then(|()| channel.take_packets(0, 16, 8, 2));
        let said = assert_fails(outcome, ErrorKind::Timeout, "wait in a cycle").to_string();
        assert!(said.contains("flag of packets") && !said.contains("group"), "{said}");
    });
}

#[test]
fn an_abort_ends_a_wait_for_packets() {
    run(vec![builder(); 2], |comm| {
        let (_, channel) = channel(&comm);
        if comm.rank() == 1 {
            return channel.wait().map(|()| comm.abort()).unwrap();
        }
        let outcome = channel.signal().and_then(|()| channel.take_packets(0, 16, 8, 1));
        assert_eq!(assert_fails(outcome, ErrorKind::Aborted, "aborted").rank(), Some(1));
    });
}

#[test]
fn a_rank_of_another_host_that_leaves_is_named() {
    run([0, 1].map(|host| on_host(builder(), host)), |comm| {
        let semaphore = semaphore(&comm);
        if comm.rank() == 1 {
            return semaphore.signal().unwrap();
        }
        semaphore.wait().unwrap();
        assert_eq!(assert_fails(semaphore.wait(), ErrorKind::PeerLost, "dropped").rank(), Some(1));
    });
}

#[test]
fn another_process_is_reached_and_its_death_is_named() {
    if let Some(id) = child_id() {
        let comm = builder().join(&id, 1, 2).unwrap();
        let (memory, channel) = channel(&comm);
        memory.write(0, b"last one").unwrap();
        channel.put(8, 0, 8).and_then(|()| channel.signal()).and_then(|()| channel.wait()).unwrap();
        std::process::exit(3);
    }
    let id = UniqueId::local().unwrap();
    let mut child = start_child("another_process_is_reached_and_its_death_is_named", &id);
    let comm = builder().join(&id, 0, 2).unwrap();
    let ((memory, channel), mut received) = (channel(&comm), [0_u8; 8]);
    channel.wait().and_then(|()| memory.read(8, &mut received)).unwrap();
    assert_eq!(&received, b"last one");
    let outcome = channel.signal().and_then(|()| channel.wait());
    assert_eq!(assert_fails(outcome, ErrorKind::PeerLost, "exited").rank(), Some(1));
    assert_eq!(child.wait().unwrap().code(), Some(3));
}

/// Rank 2 dies. Rank 0 then waits for rank 1, which `leaves` or else does nothing.
fn outlive_a_third_rank(test: &str, leaves: bool, sequel: &str) {
    let builder = builder().timeout(if leaves { crate::TIMEOUT } else { SHORT_TIMEOUT });
    if let Some(id) = child_id() {
        let comm = builder.join(&id, 2, 3).unwrap();
        Semaphores::new(&comm, 1).unwrap().with(0, 0).unwrap().wait().unwrap();
        std::process::exit(3);
    }
    let (id, is_ready, is_over) = (UniqueId::local().unwrap(), Barrier::new(2), Barrier::new(2));
    let mut child = start_child(test, &id);
    let join = |rank| {
        let comm = builder.clone().join(&id, rank, 3).unwrap();
        (Semaphores::new(&comm, 1).unwrap(), comm)
    };
    let outcome = std::thread::scope(|threads| {
        threads.spawn(|| {
            let _staying = Some(join(1)).filter(|_| !leaves);
            is_ready.wait();
            is_over.wait();
        });
        let (semaphores, _comm) = join(0);
        is_ready.wait();
        semaphores.with(2, 0).unwrap().signal().unwrap();
        child.wait().unwrap();
        let outcome = semaphores.with(1, 0).unwrap().wait();
        is_over.wait();
        outcome
    });
    let error = assert_fails(outcome, ErrorKind::PeerLost, "exited without dropping");
    assert!(error.rank() == Some(2) && error.to_string().contains(sequel), "{error}");
}

#[test]
fn a_dead_third_rank_is_blamed_for_a_timeout() {
    outlive_a_third_rank("a_dead_third_rank_is_blamed_for_a_timeout", false, "kept rank 0 waiting");
}

#[test]
fn a_dead_third_rank_is_blamed_for_a_departure() {
    outlive_a_third_rank("a_dead_third_rank_is_blamed_for_a_departure", true, "dropped its");
}

#[test]
fn a_flush_fails_for_a_dead_peer_on_any_host() {
    // The child is on host 0, and its peer on either.
    let port = |id: &UniqueId, rank, host| {
        let comm = on_host(builder(), host).join(id, rank, 2).unwrap();
        let memory = RegisteredMemory::new(&comm, 64).unwrap();
        (PortChannel::new(semaphore(&comm), &memory, &memory).unwrap(), comm)
    };
    if let Some(id) = child_id() {
        let (port, _comm) = port(&id, 1, 0);
        port.wait().unwrap();
        std::process::exit(3);
    }
    for host in [0, 1] {
        let id = UniqueId::local().unwrap();
        let mut child = start_child("a_flush_fails_for_a_dead_peer_on_any_host", &id);
        let (port, _comm) = port(&id, 0, host);
        port.put(8, 0, 8).and_then(|()| port.flush()).and_then(|()| port.signal()).unwrap();
        child.wait().unwrap();
        let outcome = port.put(8, 0, 8).and_then(|()| port.flush());
        assert_eq!(assert_fails(outcome, ErrorKind::PeerLost, "exited").rank(), Some(1));
    }
}

#[test]
fn a_flush_succeeds_for_a_peer_that_has_left_on_its_signal() {
    for hosts in [[0, 0], [0, 1]] {
        let has_left = Barrier::new(2);
        run(hosts.map(|host| on_host(builder(), host)), |comm| {
            let memory = RegisteredMemory::new(&comm, 64).unwrap();
            let port = PortChannel::new(semaphore(&comm), &memory, &memory).unwrap();
            if comm.rank() == 1 {
                let outcome = port.wait();
                drop((port, memory, comm));
                has_left.wait();
                return outcome.unwrap();
            }
            let outcome = port.put(8, 0, 8).and_then(|()| port.signal());
            has_left.wait();
            outcome.and_then(|()| port.flush()).unwrap();
        });
    }
}
