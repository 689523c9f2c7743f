//! These run in the machine that `init` describes. Hosts differ only in their settings, and TCP
//! keeps to loopback, so the cables carry nothing but RDMA.

use std::time::Duration;

use unisono::ErrorKind::PeerLost;

use crate::lab::{Host, Job, Process, Settings, is_emulated};
use crate::rank::{Call, Order};

const LEFT: Settings = &[("RDMA", "left")];
const RIGHT: Settings = &[("RDMA", "right")];
const COUNTERS: [&str; 3] = ["left0", "left1", "lo"];
const MIB: usize = 1 << 20;

fn machine() -> Host {
    assert!(is_emulated(), "this is not the virtual machine");
    Host::this_machine(0)
}

/// A process on each host of `layout`, with that host's settings.
fn spawn(layout: &[usize], hosts: &[Settings]) -> Job {
    let spawn = |&host: &usize| {
        let id = host.to_string();
        let usual = [("HOST_ID", &*id), ("INTERFACE", "lo"), ("TIMEOUT", "5m")];
        Process::spawn(&Host::this_machine(host), &[&usual, hosts[host]].concat())
    };
    layout.iter().map(spawn).collect()
}

fn start(layout: &[usize], hosts: &[Settings]) -> Job {
    let job = spawn(layout, hosts);
    job.all().connect();
    job
}

/// While it lasts, what comes over the second rail counts as forged and is dropped.
struct Cut<'a>(&'a Host);

impl<'a> Cut<'a> {
    fn new(machine: &'a Host) -> Self {
        let cut = Self(machine);
        cut.accept(0);
        cut
    }

    fn accept(&self, value: u8) {
        self.0.shell(&format!(
            "cd /proc/sys/net/ipv4/conf; echo {value} | tee left1/accept_local right1/accept_local"
        ));
    }
}

impl Drop for Cut<'_> {
    fn drop(&mut self) {
        self.accept(1);
    }
}

#[test]
#[ignore = "for the virtual machine"]
fn collectives_are_right_and_striped_over_both_rails() {
    let (machine, job) = (machine(), start(&[0, 1, 0], &[LEFT, RIGHT]));
    let [first, second, tcp] = machine.bytes_during(COUNTERS, || {
        job.all().expect_working();
        job.all().run(Order::RandomCalls { seed: 3, calls: 60, odd: None }).expect_ok();
        // The child drops its copy of the communicator, and with it of all that verbs made.
        job.only(&[1]).run(Order::ForkBriefly).expect_ok();
        job.all_reduce_bytes(6 * MIB);
    });
    assert!(first > MIB && second > MIB && tcp < MIB, "{first}, {second} and {tcp}");
}

#[test]
#[ignore = "for the virtual machine"]
fn rdma_needs_no_setting_and_mixes_with_tcp() {
    let hosts: [Settings; 3] = [&[("RDMA", "^right")], &[("RDMA", "^left")], &[("RDMA", "off")]];
    let (machine, job) = (machine(), start(&[0, 1, 2], &hosts));
    job.all().expect_working();
    let [first, second, tcp] = machine.bytes_during(COUNTERS, || job.all_reduce_bytes(3 * MIB));
    // Each host sends 2 MiB to each other, and four of those six ways are TCP.
    let (rdma, tcp) = ((first + second) / MIB, tcp / MIB);
    assert!((2..4).contains(&rdma) && (8..10).contains(&tcp), "{rdma} and {tcp}");

    let job = start(&[0, 1], &[&[("LOG", "net=debug")], &[]]);
    let [.., tcp] = machine.bytes_during(COUNTERS, || job.all_reduce_bytes(2 * MIB));
    assert!(tcp < MIB && job[0].stderr().contains("by RDMA on left0"), "{}", job[0].stderr());
}

#[test]
#[ignore = "for the virtual machine"]
fn allocated_buffers_are_registered_once_and_never_stale() {
    let logging = [("RDMA", "left0"), ("LOG", "net=debug")];
    let (job, count) = (start(&[0, 1], &[&logging, RIGHT]), MIB / 2);
    // Each allocation is likely to get the address of the one before.
    for salt in 0..3 {
        job[0].order(&Order::SendAllocated { to: 1, count: count + salt, times: 2 });
        for _ in 0..2 {
            job.only(&[1]).run(Order::Recv { from: 0, count: count + salt }).expect_ok();
        }
        job.only(&[0]).outcomes().expect_ok();
    }
    assert_eq!(job[0].stderr().matches("registered").count(), 3, "{}", job[0].stderr());
    let status = std::fs::read_to_string(format!("/proc/{}/status", job[0].pid)).unwrap();
    let pinned = status.lines().find_map(|line| line.strip_prefix("VmPin:")).unwrap();
    let kib: usize = pinned.trim_end_matches("kB").trim().parse().unwrap();
    assert!((1024..2048).contains(&kib), "{kib} KiB are pinned, and only a ring should be");
}

#[test]
#[ignore = "for the virtual machine"]
fn messages_wait_for_a_receiver_that_is_busy_and_outlive_their_sender() {
    let (machine, job) = (machine(), start(&[0, 1], &[&[("RDMA", "left0")], RIGHT]));
    let [rdma] = machine.bytes_during(["left0"], || job.expect_messages_to_outlive_rank_0());
    assert!(rdma > 64 << 10, "{rdma}");
}

#[test]
#[ignore = "for the virtual machine"]
fn a_rank_that_waits_sleeps() {
    const WAIT: Duration = Duration::from_secs(3);
    machine();
    let (job, call) = (start(&[0, 1], &[LEFT, RIGHT]), Order::Call(Call::all_reduce(1)));
    job.all().run(call.clone()).expect_ok();
    let before = job[0].cpu_time();
    job[0].order(&call);
    std::thread::sleep(WAIT);
    let used = job[0].cpu_time() - before;
    job[1].order(&call);
    job.all().outcomes().expect_ok();
    assert!(used < WAIT / 2, "it has used {used:?}");
}

#[test]
#[ignore = "for the virtual machine"]
fn a_killed_peer_is_named_and_the_rest_go_on() {
    let (machine, job) = (machine(), start(&[0, 1, 1], &[LEFT, RIGHT]));
    job.all_reduce_bytes(MIB);
    job.all().order(Order::Repeat(Call::all_reduce(MIB / 4)));
    job[2].kill();
    job.except(&[2]).outcomes().expect_error(PeerLost).blaming(&[2]);
    let [first, second, _] = machine.bytes_during(COUNTERS, || job.except(&[2]).shrink());
    assert!(first + second > MIB, "{first} and {second}");
}

#[test]
#[ignore = "for the virtual machine"]
fn a_failed_completion_is_named_on_every_rank() {
    let hosts: [Settings; 3] = [&[("RDMA", "left1")], &[("RDMA", "right1")], &[("RDMA", "off")]];
    let (machine, job) = (machine(), start(&[0, 1, 2], &hosts));
    job.all_reduce_bytes(4096);
    let cut = Cut::new(&machine);
    let errors = job.all().run(Order::Call(Call::all_reduce(MIB / 4)));
    drop(cut);
    errors.expect_error(PeerLost).blaming(&[0, 1]).saying(&["status 12", "retry counter exceeded"]);
    errors.expect_failure("the device", |it| {
        ["on left1", "on right1"].iter().any(|name| it.message.contains(name))
    });
}

#[test]
#[ignore = "for the virtual machine"]
fn ports_that_do_not_reach_each_other_leave_it_to_tcp_unless_they_were_named() {
    let machine = machine();
    let job = start(&[0, 1], &[&[("RDMA", "^right,left1")], &[("RDMA", "^left,right0")]]);
    let [.., tcp] = machine.bytes_during(COUNTERS, || job.all_reduce_bytes(MIB));
    assert!(tcp > 2 * MIB && job[0].stderr().contains("cannot use left0"), "{}", job[0].stderr());

    let job = start(&[0, 1], &[&[("RDMA", "left0")], &[("RDMA", "right1")]]);
    job.all().run(Order::Call(Call::all_reduce(1))).expect_error(PeerLost).saying(&["RDMA on"]);
}

#[test]
#[ignore = "for the virtual machine"]
fn settings_that_fit_no_port_are_named_on_every_rank() {
    machine();
    let no_address = [("RDMA", "auto"), ("RDMA_GID", "200")];
    for (settings, problem) in [
        (&[("RDMA", "mlx5")][..], ["UNISONO_RDMA=mlx5", "right0:1 is not chosen"]),
        (&no_address, ["UNISONO_RDMA_GID=200", "right0:1 has no address"]),
    ] {
        let job = spawn(&[0, 1], &[LEFT, settings]);
        job.all().join(&job.all().new_id()).saying(&problem);
    }
}

#[test]
#[ignore = "for the virtual machine"]
fn devices_that_cannot_be_used_leave_it_to_tcp_with_a_warning() {
    let machine = machine();
    machine.shell("mv /etc/libibverbs.d /etc/hidden; mkdir /etc/libibverbs.d");
    let job = spawn(&[0, 1], &[&[("RDMA", "auto")], &[("RDMA", "off")]]);
    let joined = job.all().join(&job.all().new_id());
    machine.shell("rmdir /etc/libibverbs.d; mv /etc/hidden /etc/libibverbs.d");
    joined.expect_ok();
    let warnings = job.iter().map(|it| it.stderr().matches("has no provider").count());
    assert_eq!(warnings.collect::<Vec<_>>(), [1, 0], "{}", job[0].stderr());
}
