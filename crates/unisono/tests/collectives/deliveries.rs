//! All-reduces whose sums are written straight into peers' allocated buffers.

use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use unisono::{ErrorKind, Op};

use crate::failures::in_doomed_job;
use crate::harness::{Setup, TIMEOUT, expect_error};
use crate::oracle::pattern;

const MARK: u32 = 0xDEAD_BEEF;

/// Each rank's part begins and ends elsewhere in its pages, so only some tiles can be offered.
pub(crate) fn parts_of_allocations_get_their_sums_and_no_more(setup: Setup) {
    setup.run(5, |member| {
        for len in [4096, 5003, 200_001, 2_200_000] {
            let inputs: Vec<_> = (0..5).map(|rank| pattern(rank, len)).collect();
            let sum = |at: usize| inputs.iter().fold(0, |sum, it| it[at].wrapping_add(sum));
            let part = 512 * member.rank..512 * member.rank + len;
            let mut expected = vec![MARK; len + 4096];
            expected.splice(part.clone(), (0..len).map(sum));

            let mut buffer = member.comm.allocate(expected.len()).unwrap();
            buffer.fill(MARK);
            let own = &inputs[member.rank];
            member.comm.all_reduce_into(own, &mut buffer[part.clone()], Op::Sum).unwrap();
            member.expect("from the heap", &buffer, &expected);
            buffer[part.clone()].copy_from_slice(own);
            member.comm.all_reduce(&mut buffer[part], Op::Sum).unwrap();
            member.expect("in place", &buffer, &expected);
        }
    });
}

fn is_stopped(pid: i32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("(stopped)")
}

/// Rank 1 spends most of its time writing to rank 0, so that is where it is frozen, most times.
pub(crate) fn a_frozen_peer_leaves_a_failed_calls_buffer_alone(setup: Setup) {
    setup.run(2, |member| {
        let mut pids = [0; 2];
        member.comm.all_gather(&[std::process::id() as i32], &mut pids).unwrap();
        let signal = |signal| kill_process(Pid::from_raw(pids[1]).unwrap(), signal).unwrap();
        let rank = member.rank;
        for is_queued in [false, true].repeat(6) {
            in_doomed_job(&member, TIMEOUT, |doomed| {
                let (comm, handle) = (&doomed.comm, doomed.comm.abort_handle());
                let mut buffer = comm.allocate::<u32>(1 << 20).unwrap();
                let call = || match is_queued {
                    true => comm.group(|group| group.all_reduce(&mut buffer[..], Op::Sum)),
                    false => comm.all_reduce(&mut buffer[..], Op::Sum),
                };
                let outcome = thread::scope(|threads| {
                    // Rank 1 stops itself. A signal from rank 0 would find it waiting for rank 0.
                    threads.spawn(|| {
                        thread::sleep(Duration::from_millis(20));
                        if rank == 1 {
                            return signal(Signal::STOP);
                        }
                        while !is_stopped(pids[1]) {
                            thread::sleep(Duration::from_millis(1));
                        }
                        handle.abort();
                    });
                    std::iter::repeat_with(call).find(Result::is_err).unwrap()
                });
                if doomed.rank == 0 {
                    buffer.fill(MARK);
                    signal(Signal::CONT);
                }
                expect_error(outcome, ErrorKind::Aborted, &["rank 0"]);
                member.meet();
                assert!(doomed.rank == 1 || buffer.iter().all(|&it| it == MARK), "overwritten");
            });
        }
    });
}

/// Mapping them all at once would pass Linux's limit on a process's mappings.
pub(crate) fn a_group_takes_thousands_of_allocated_buffers(setup: Setup) {
    setup.run(8, |member| {
        let maps = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let mut buffers: Vec<_> = (0..1500).map(|_| member.comm.allocate(4096).unwrap()).collect();
        buffers.iter_mut().zip(0u32..).for_each(|(buffer, value)| buffer.fill(value));
        let before = maps();
        member.complete(member.comm.group(|group| {
            buffers.iter_mut().for_each(|buffer| group.all_reduce(&mut buffer[..], Op::Sum));
        }));
        assert!(maps() - before < 5000, "{} mappings more", maps() - before);
        assert!(buffers.iter().zip(0..).all(|(it, value)| it.iter().all(|&sum| sum == 8 * value)));
    });
}
