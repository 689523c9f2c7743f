//! Ports over a network plugin of NCCL's. The sample uses the `fab` interfaces, and nothing else does.

use std::os::fd::AsRawFd;
use std::process::Command;
use std::{fs, process};

use unisono::ErrorKind::PeerLost;

use crate::lab::{Job, Lab, Process, eventually};
use crate::rank::{Call, Order};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../plugins/net-sample");
const FAULTY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/network/plugin/faulty.c");

/// A library with no name, which hosts can load although they have their own `/tmp`.
struct Library(fs::File);

impl Library {
    fn build(source: &str, definitions: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("plugin.so");
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-DINTERFACE=\"fab\""]);
        compiler.args(definitions.iter().map(|it| format!("-D{it}")));
        assert!(compiler.args(["-I", SAMPLE, source, "-o"]).arg(&file).status().unwrap().success());
        Self(fs::File::open(file).unwrap())
    }

    fn sample(version: u32) -> Self {
        Self::build(&format!("{SAMPLE}/plugin.c"), &[&format!("NET_VERSION={version}")])
    }

    fn faulty(function: &str, code: i32) -> Self {
        Self::build(FAULTY, &[&format!("FAULT={function}"), &format!("CODE={code}")])
    }

    fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd())
    }
}

fn lab(hosts: usize) -> Option<Lab> {
    Lab::new(hosts).inspect(|lab| lab.add_network("fab0", 110))
}

/// A rank on each host, with that plugin, or none if it is empty.
fn spawn(lab: &Lab, plugins: &[&str]) -> Job {
    let spawn = |(host, plugin): (_, &&str)| {
        Process::spawn(host, &[("INTERFACE", "eth0"), ("NET_PLUGIN", plugin)])
    };
    lab.hosts.iter().zip(plugins).map(spawn).collect()
}

#[test]
fn every_version_carries_the_data() {
    let Some(lab) = lab(2) else { return };
    for version in 6..=12 {
        let plugin = Library::sample(version);
        let settings = [("INTERFACE", "eth0"), ("NET_PLUGIN", &plugin.path()), ("LOG", "net=info")];
        let job = lab.start(&[0, 1, 1], &settings);
        let [fabric, tcp] =
            lab.hosts[0].bytes_during(["fab0", "eth0"], || job.all().expect_working());
        assert!(fabric > 1 << 20 && tcp < fabric / 4, "version {version}: {fabric} and {tcp}");
        let log = job[0].stderr();
        assert!(log.contains(&format!("version {version}, with [(0, \"fab0\", 2500)]")), "{log}");
    }
}

#[test]
fn its_devices_are_striped_over_and_it_mixes_with_tcp() {
    let Some(lab) = lab(3) else { return };
    lab.add_network("fab1", 111);
    let plugin = Library::sample(12);
    let job = spawn(&lab, &[&plugin.path(), &plugin.path(), ""]);
    job.all().connect();
    job.all().run(Order::RandomCalls { seed: 1, calls: 100, odd: None }).expect_ok();
    let all_reduce = || _ = job.all().run(Order::Call(Call::all_reduce(3 << 20))).expect_ok();
    let sent = lab.hosts[0].bytes_during(["fab0", "fab1", "eth0"], all_reduce);
    assert!(sent.iter().all(|&bytes| bytes > 256 << 10), "{sent:?}");
}

#[test]
fn messages_wait_for_a_receiver_that_is_busy_and_outlive_their_sender() {
    let Some(lab) = lab(2) else { return };
    let plugin = Library::sample(12);
    let job = spawn(&lab, &[&plugin.path(), &plugin.path()]);
    job.all().connect();
    job.expect_messages_to_outlive_rank_0();
}

#[test]
fn a_killed_peer_is_named() {
    let Some(lab) = lab(2) else { return };
    let plugin = Library::sample(12);
    let job = lab.start(&[0, 0, 1], &[("NET_PLUGIN", &plugin.path())]);
    job.all().expect_working();
    job.all().order(Order::Repeat(Call::all_reduce(300_000)));
    job[2].kill();
    job.except(&[2]).outcomes().expect_error(PeerLost).blaming(&[2]);
}

#[test]
fn a_library_that_will_not_do_is_named_on_every_rank() {
    let Some(lab) = lab(2) else { return };
    let good = Library::sample(12);
    let faults = [("init", 3), ("describe", 2), ("devices", 0)];
    let faulty = faults.map(|(function, code)| Library::faulty(function, code));
    let [failing, nondescript, empty] = faulty.each_ref().map(Library::path);
    let others = [5, 13].map(Library::sample);
    let [old, new] = others.each_ref().map(Library::path);
    for (choice, problem) in [
        ("absent", "libnccl-net-absent.so"),
        ("libm.so.6", "is no network plugin"),
        (&old, "version 5, and only 6 to 12"),
        (&new, "version 13"),
        (&failing, "returned 3 (ncclInternalError)"),
        (&nondescript, "`getProperties` of the network plugin"),
        (&empty, "has no device for host memory"),
    ] {
        let job = spawn(&lab, &[&good.path(), choice]);
        let errors = job.all().join(&job.all().new_id());
        errors.saying(&["UNISONO_NET_PLUGIN", choice, problem]);
    }
}

#[test]
fn an_error_code_is_named_on_every_rank() {
    let Some(lab) = lab(3) else { return };
    let good = Library::sample(12);
    for (field, function) in [
        ("listen", "`listen`"),
        ("connect", "`connect`"),
        ("accept", "`accept`"),
        ("receive", "`irecv`"),
        ("register_memory", "`regMr`"),
        ("send", "`isend`"),
        ("test", "`test`"),
    ] {
        let bad = Library::faulty(field, 77);
        let job = spawn(&lab, &[&good.path(), &bad.path(), ""]);
        job.all().connect();
        let errors = job.all().run(Order::Repeat(Call::all_reduce(1000)));
        errors.saying(&[function, &bad.path(), "returned 77"]).blaming(&[0, 1]);
    }
}

#[test]
fn one_that_never_connects_is_named_on_every_rank() {
    let Some(lab) = lab(2) else { return };
    let plugin = Library::faulty("accept", 0);
    let job = lab.start(&[0, 1], &[("NET_PLUGIN", &plugin.path()), ("LIVENESS_TIMEOUT", "2s")]);
    let errors = job.all().run(Order::Call(Call::all_reduce(1)));
    errors.saying(&[&plugin.path(), "makes no connection"]);
}

#[test]
fn a_further_device_that_fails_is_left_out_with_a_warning() {
    let Some(lab) = lab(2) else { return };
    lab.add_network("fab1", 111);
    let plugin = Library::build(FAULTY, &["CODE=77"]);
    let job = lab.start(&[0, 1], &[("NET_PLUGIN", &plugin.path())]);
    job.all().expect_working();
    eventually("it warns", || job[0].stderr().contains("cannot use fab1: `listen` of"));
    job.all().expect_working();
}

#[test]
fn ranks_warn_if_their_plugins_differ() {
    let Some(lab) = lab(2) else { return };
    let other = Library::build(&format!("{SAMPLE}/plugin.c"), &["NAME=\"other\""]);
    let sample = Library::sample(12);
    let job = spawn(&lab, &[&sample.path(), &other.path()]);
    job.all().connect();
    job.all().expect_working();
    let log = job[0].stderr();
    assert!(log.contains("has the network plugin sample, but rank 1 has other"), "{log}");
}
