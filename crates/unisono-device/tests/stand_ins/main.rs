//! Every vendor's runtime and library, against its stand-in.

#[path = "../devices/mod.rs"]
mod devices;
mod failures;
mod islands;
mod loading;
mod processes;
mod runtimes;

use std::process::{Command, Stdio};
use std::sync::Arc;

use devices::{Bench, Member};
use unisono_device::{IslandLibrary, Library, Platform};
use unisono_stand_ins::{StandIn, libraries, library_path};
use unisono_types::{Error, ErrorKind};

fn bench(stand_in: &StandIn) -> Bench {
    Bench { device: stand_in.runtime.clone(), stream: stand_in.stream() }
}

fn platform_of(library: Library) -> Platform {
    libraries().find(|(known, _)| *known == library).unwrap().1
}

fn unused(library: Library, members: usize) -> Vec<StandIn> {
    (0..members).map(|_| StandIn::unused(platform_of(library)).unwrap()).collect()
}

/// With the device current, so that its fault can change the version.
fn load(library: Library, device: &StandIn) -> Arc<dyn IslandLibrary> {
    device.as_current(|| library.load(Some(&library_path(library)))).unwrap()
}

fn try_island(library: Library, devices: &[StandIn]) -> Vec<Result<Member, Error>> {
    let seats: Vec<_> =
        devices.iter().map(|device| (load(library, device), bench(device))).collect();
    devices::join(&seats)
}

fn island(library: Library, devices: &[StandIn]) -> Vec<Member> {
    try_island(library, devices).into_iter().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_says<T>(outcome: Result<T, Error>, kind: ErrorKind, parts: &[&str]) {
    let error = outcome.err().expect("it has succeeded");
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "no `{part}` in: {error}");
    }
}

/// A new process for the current test, which finds `role` with [`role`].
fn child(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env("STAND_IN_ROLE", role).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn role() -> Option<String> {
    std::env::var("STAND_IN_ROLE").ok()
}

#[track_caller]
fn assert_passes(child: std::process::Child) {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    if let Some((_, reason)) = text.lines().find_map(|line| line.split_once(" skipped: ")) {
        unisono_stand_ins::skip(reason);
    }
}
