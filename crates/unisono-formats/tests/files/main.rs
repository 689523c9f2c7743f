//! Schedule files, read and written through the crate's interface.

mod bad_input;
mod fuzzing;
mod improvised;
mod json;
mod judge;
mod msccl;
mod mutation;
mod plans;
mod round_trips;
mod samples;
mod syccl;

use std::path::Path;

use fastrand::Rng;
use unisono_formats::{Format, ScheduleFile, read, write};
use unisono_schedule::Algorithm;
use unisono_types::{Collective, Hosts};

#[track_caller]
fn accepted(text: &str) -> ScheduleFile {
    read(text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

#[track_caller]
fn refusal(text: &str) -> String {
    read(text.as_bytes()).map(|file| file.name).expect_err("it was accepted").to_string()
}

#[track_caller]
fn assert_refused(text: &str, words: &str) {
    let message = refusal(text);
    assert!(message.contains(words), "`{words}` is not in: {message}");
}

/// `text` with its first `old` replaced, which must be there.
#[track_caller]
fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "`{old}` is not in: {text}");
    text.replacen(old, new, 1)
}

fn built_in(algorithm: Algorithm, collective: Collective, ranks: usize, format: Format) -> String {
    let schedule = algorithm.schedule(collective, &Hosts::single(ranks), 0).unwrap();
    write(&ScheduleFile::new("sample", schedule).unwrap(), format).unwrap()
}

/// The published MSCCL files, in the order of their names. They are not ours to keep.
fn public_files() -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/msccl");
    let Ok(entries) = folder.read_dir() else {
        unisono_stand_ins::skip("there is no ../shared/data/msccl beside the checkout");
        return Vec::new();
    };
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "xml"));
    paths.sort();
    assert_eq!(paths.len(), 3, "{paths:?}");
    paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

/// Dice for each of `UNISONO_TEST_FUZZ` cases.
fn cases() -> impl Iterator<Item = Rng> {
    let cases = std::env::var("UNISONO_TEST_FUZZ").map_or(1000, |text| text.parse().unwrap());
    (0..cases).map(Rng::with_seed)
}
