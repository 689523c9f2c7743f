//! Files that are no plugins, and plugins that misbehave.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use unisono_device::{IslandLibrary, Library, Seat};
use unisono_types::{DataType, Error, ErrorKind, Result};

use crate::conformance::perform_in_vain;
use crate::job::{Job, Subject};
use crate::meeting::among_threads;
use crate::oracle::{Case, perform};
use crate::{assert_fails, build};

const SETTING: &str = "UNISONO_PLUGIN_PATH";

/// A copy of the faulty sample, whose name chooses the fault.
pub(crate) struct Faulty {
    file: PathBuf,
    _folder: TempDir,
}

impl Faulty {
    pub(crate) fn new(fault: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(format!("{fault}.so"));
        std::fs::copy(build("faulty", "").unwrap(), &file).unwrap();
        Self { file, _folder: folder }
    }

    pub(crate) fn load(&self) -> Result<Arc<dyn IslandLibrary>> {
        Library::Plugin.load(Some(&self.file))
    }

    #[track_caller]
    pub(crate) fn assert_blamed<T>(&self, result: Result<T>, kind: ErrorKind, cause: &str) {
        assert_fails(result, kind, &[self.file.to_str().unwrap(), SETTING, cause]);
    }
}

#[test]
fn a_missing_file_is_named_with_its_setting() {
    let folder = tempfile::tempdir().unwrap();
    let (missing, unsupported) = (folder.path().join("missing.so"), ErrorKind::Unsupported);
    let parts = [missing.to_str().unwrap(), "No such file", SETTING];
    assert_fails(Library::Plugin.load(Some(&missing)), unsupported, &parts);
    assert_fails(Library::Plugin.load(None), ErrorKind::InvalidArgument, &[SETTING]);

    let within = folder.path().join("libunisono_island_mpi.so");
    let parts = [within.to_str().unwrap(), "UNISONO_MPI_PATH", "build-plugins"];
    assert_fails(Library::Mpi.load(Some(folder.path())), unsupported, &parts);
}

#[test]
fn other_files_are_no_plugins() {
    let folder = tempfile::tempdir().unwrap();
    let (text, library) = (folder.path().join("other.c"), folder.path().join("other.so"));
    std::fs::write(&text, "int other;\n".repeat(100)).unwrap();
    let built = Command::new("cc").arg("-shared").arg(&text).arg("-o").arg(&library).status();
    assert!(built.unwrap().success());
    for (file, cause) in [(text, "invalid ELF header"), (library, "no `unisonoIslandPlugin`")] {
        let parts = [file.to_str().unwrap(), cause, "UNISONO_GLOO_PATH"];
        assert_fails(Library::Gloo.load(Some(&file)), ErrorKind::Unsupported, &parts);
    }
}

#[test]
fn ours_are_found_on_the_loaders_path_and_beside_the_program() {
    const EXPECTED: &str = "UNISONO_TEST_EXPECTED";
    if let Ok(expected) = std::env::var(EXPECTED) {
        let found = Library::Xccl.load(None).map(|library| library.description().to_owned());
        let outcome = found.unwrap_or_else(|error| error.to_string());
        return assert!(outcome.contains(&expected), "{outcome}");
    }
    // On the same file system, so that the program can be linked there.
    let folders = [(); 2].map(|()| tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let [home, path] = folders.each_ref().map(|folder| folder.path().canonicalize().unwrap());
    std::fs::hard_link(std::env::current_exe().unwrap(), home.join("program")).unwrap();
    let expect = |expected: String| {
        let mut command = Command::new(home.join("program"));
        command.args(["--exact", std::thread::current().name().unwrap()]);
        let output =
            command.env(EXPECTED, expected).env("LD_LIBRARY_PATH", &path).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("1 passed"), "{printed}");
    };
    let file = |folder: &Path| folder.join("libunisono_island_xccl.so");
    expect(format!(") or {} (", file(&home).display()));
    for folder in [&home, &path] {
        std::fs::copy(build("sample", "").unwrap(), file(folder)).unwrap();
        expect(format!("the sample island ({})", file(folder).display()));
    }
}

#[test]
fn a_wrong_table_is_refused_and_a_longer_one_is_not() {
    for (fault, cause) in [
        ("no-table", "returned null"),
        ("other-version", "version 2 of the interface, and Unisono has version 1"),
        ("short-table", "has 64 bytes, and must have 72"),
        ("null-entry", "`abort` of its table is null"),
        ("odd-platform", "unknown device runtime `abacus`"),
    ] {
        let plugin = Faulty::new(fault);
        plugin.assert_blamed(plugin.load(), ErrorKind::Unsupported, cause);
    }
    let library = Faulty::new("long-table").load().unwrap();
    among_threads(2, |mut meeting| {
        let island = meeting.join(&*library).unwrap();
        perform(&*island, &mut [Case::SUM.trial(meeting.member, 2)]).unwrap();
    });
}

#[test]
fn a_bad_join_is_an_error() {
    for (fault, kind, cause) in [
        ("refuse", ErrorKind::Unsupported, "refused in `join`: the fault `refuse`, on purpose"),
        ("no-island", ErrorKind::Unsupported, "gave no island"),
        ("no-send", ErrorKind::Unsupported, "offers no send and receive"),
        ("uneven", ErrorKind::Mismatch, "different numbers of bytes from its members, [0, 1]"),
        ("device", ErrorKind::Unsupported, "needs a device of the hip runtime"),
    ] {
        let plugin = Faulty::new(fault);
        let library = plugin.load().unwrap();
        among_threads(2, |mut meeting| plugin.assert_blamed(meeting.join(&*library), kind, cause));
    }
}

#[test]
fn the_all_gathers_failure_or_panic_comes_back_unchanged() {
    let library = Faulty::new("none").load().unwrap();
    let seat = || Seat { member: 0, members: 2, device: None };
    let lost = Error::new(ErrorKind::PeerLost, "rank 5 has exited");
    let joined = library.join(seat(), &mut |_| Err(lost.clone()));
    assert_eq!(assert_fails(joined, ErrorKind::PeerLost, &[]).to_string(), lost.to_string());

    let join = || library.join(seat(), &mut |_| std::panic::resume_unwind(Box::new(7))).is_ok();
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(join)).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&7));
}

#[test]
fn a_failure_is_named_and_stays() {
    for (fault, cause) in [
        ("fail,1,1", "failed in `perform`: the fault `fail`"),
        ("odd-status,1,1", "returned the unknown status 77 in `perform`"),
        ("background,1,1", "failed in `check`: the fault `background`"),
    ] {
        let plugin = Faulty::new(fault);
        let library = plugin.load().unwrap();
        among_threads(2, |mut meeting| {
            let island = meeting.join(&*library).unwrap();
            let sum = || perform(&*island, &mut [Case::SUM.trial(meeting.member, 2)]);
            sum().and_then(|()| island.check()).unwrap();
            if meeting.member == 0 {
                let error = sum().and_then(|()| sum());
                return plugin.assert_blamed(error, ErrorKind::PeerLost, "member 1 has gone");
            }
            plugin.assert_blamed(sum().and_then(|()| island.check()), ErrorKind::System, cause);
            island.abort();
            plugin.assert_blamed(sum(), ErrorKind::System, cause);
        });
    }
}

#[test]
fn what_is_not_offered_never_reaches_the_plugin() {
    let plugin = Faulty::new("stall");
    let library = plugin.load().unwrap();
    among_threads(1, |mut meeting| {
        let island = meeting.join(&*library).unwrap();
        let doubles = Case { data_type: DataType::F64, ..Case::SUM };
        let refused = perform(&*island, &mut [Case::SUM.trial(0, 1), doubles.trial(0, 1)]);
        plugin.assert_blamed(refused, ErrorKind::Unsupported, "no all-reduce of f64 with sum");
        assert_eq!(perform_in_vain(&*island, &mut [Case::SUM.trial(0, 1)]), ErrorKind::Aborted);
    });
}

#[test]
fn the_variable_chooses_the_fault_in_processes() {
    let variables = &[("UNISONO_TEST_ISLAND_FAULT", "fail,1")];
    Job { variables, ..Job::new(Subject::Faulty, 2) }.run(|rank| {
        let (island, _) = rank.join("all", &[0, 1]).unwrap();
        let kind = [ErrorKind::PeerLost, ErrorKind::System][rank.number];
        assert_fails(perform(&*island, &mut [Case::SUM.trial(rank.number, 2)]), kind, &[]);
    });
}
