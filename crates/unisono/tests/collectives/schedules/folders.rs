//! Schedules that are saved, and a job's folder of them.

use std::path::Path;

use unisono::Collective::{AllReduce, Broadcast};
use unisono::ErrorKind::InvalidArgument;
use unisono::schedule::Channel::{Bulk, Packets, Port};
use unisono::schedule::{Schedule, input};
use unisono::tuning::Query;
use unisono::{Communicator, DataType, Result};

use super::library::{imported, ring, summing, two_phase};
use crate::harness::expect_error;

fn join(folder: impl AsRef<Path>) -> Result<Vec<Communicator>> {
    Communicator::builder().set("schedules", folder.as_ref().display()).local(3)
}

fn explain(folder: impl AsRef<Path>, collective: unisono::Collective) -> String {
    join(folder).unwrap()[0].explain(Query::new(collective, DataType::F32, 64)).unwrap().to_string()
}

/// From rank 0, with a message for each piece.
fn shredded(pieces: usize) -> Schedule {
    let builder = Schedule::builder("shredded", Broadcast, 3).pieces(pieces);
    builder
        .build(|r| (0..pieces).for_each(|it| _ = r.island_broadcast(0, input(it), it, [])))
        .unwrap()
}

#[test]
fn a_broken_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    expect_error(
        join(&folder),
        InvalidArgument,
        &["UNISONO_SCHEDULES", "holds no .json or .xml file"],
    );
    ring(3).save(folder.path().join("a.json")).unwrap();
    ring(2).save(folder.path().join("b.json")).unwrap();
    let why = explain(&folder, AllReduce);
    assert!(why.contains("`my-ring` serves it") && why.contains("it is for 2 ranks"), "{why}");
    std::fs::write(folder.path().join("c.json"), &ring(3).to_json().unwrap()[..200]).unwrap();
    expect_error(join(&folder), InvalidArgument, &["c.json", "line"]);
}

#[test]
fn two_files_with_one_name_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.json", "b.xml"] {
        ring(3).save(folder.path().join(name)).unwrap();
    }
    expect_error(join(&folder), InvalidArgument, &["named `my-ring`", "a.json", "b.xml"]);
}

#[test]
fn files_that_the_job_cannot_run_are_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let engine = two_phase(summing("engine", 3), [Port; 2]).unwrap();
    for (name, schedule) in [("a.json", engine), ("b.json", shredded(1025)), ("c.json", ring(3))] {
        schedule.save(folder.path().join(name)).unwrap();
    }
    let why = explain(&folder, AllReduce);
    assert!(why.contains("`engine` is not used, since it uses the port channel"), "{why}");
    assert!(why.contains("`my-ring` serves it"), "{why}");
    let why = explain(&folder, Broadcast);
    assert!(why.contains("`shredded` is not used, since it needs 1025 messages"), "{why}");
}

#[test]
fn notes_name_the_limits_that_a_schedule_meets() {
    let over = |channel| two_phase(summing("mine", 3), [channel; 2]).unwrap();
    assert!(ring(3).notes().is_empty() && over(Bulk).notes().is_empty());
    for (schedule, note) in [
        (shredded(1025), "cannot use it, since it needs 1025 messages"),
        (shredded(200), "through the host's proxy"),
        (over(Port), "takes GPU ranks"),
        (imported(&ring(3)), "serves no average of f16"),
    ] {
        assert!(schedule.notes().concat().contains(note), "{:?}", schedule.notes());
    }
    // Its only sum is whole.
    assert!(imported(&ring(2)).notes().is_empty());
}

#[test]
fn a_saved_schedule_keeps_its_shape_and_its_islands_options() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Schedule::builder("mine", Broadcast, 2).root(1).pieces(2);
    let written = builder.build(|r| {
        r.island_broadcast(1, input(0), 0, []);
        r.island_broadcast(1, input(1), 1, []).lane(7).over(Packets);
    });
    let (written, path) = (written.unwrap(), folder.path().join("a.JSON"));
    let loaded = written.save(&path).and_then(|()| Schedule::load(&path)).unwrap();
    assert_eq!((loaded.root(), loaded.pieces(), ring(2).root()), (Some(1), 2, None));
    let text = loaded.to_json().unwrap();
    assert_eq!([r#""lane": 7"#, "packets"].map(|it| text.matches(it).count()), [2, 2], "{text}");

    for path in ["a.yaml", "a"].map(|it| folder.path().join(it)) {
        expect_error(written.save(&path), InvalidArgument, &["must end in .json or .xml"]);
        assert!(!path.exists());
    }
}

#[test]
fn saving_never_writes_into_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let [path, old] = ["a.json", "old.json"].map(|it| folder.path().join(it));
    std::fs::write(&path, "old").unwrap();
    // A second name shows what a write that fails halfway would have left.
    std::fs::hard_link(&path, &old).unwrap();
    ring(2).save(&path).unwrap();
    assert_eq!(Schedule::load(&path).unwrap().to_json().unwrap(), ring(2).to_json().unwrap());
    assert_eq!(std::fs::read_to_string(&old).unwrap(), "old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}
