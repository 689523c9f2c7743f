//! What users have stored means the same in every later release.
//!
//! The files in `version-1` stand for theirs: never edit or regenerate one. A new version of a
//! format gets a folder of its own. Their speeds and times are invented.

#[path = "../common/mod.rs"]
mod common;
mod policies;
mod schedules;
mod synthesis;
mod tuning;

use std::fs;
use std::path::{Path, PathBuf};

use common::Folder;

/// Each format's file, and a command that reads it.
const READERS: [(&str, &str); 5] = [
    ("schedules/halves.json", "verify file"),
    ("sketches.json", "synth topology.toml --collective broadcast --size 1M --sketches file"),
    ("topology.toml", "topo file"),
    ("tuning.json", "explain all-reduce --size 1M --tuning file"),
    ("normal.toml", "config check file"),
];

fn version_1(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/version-1").join(name)
}

fn text_of(name: &str) -> String {
    fs::read_to_string(version_1(name)).unwrap()
}

fn folder_with(names: &[&str]) -> Folder {
    let folder = Folder::new();
    names.iter().for_each(|name| folder.write(name, &text_of(name)));
    folder
}

#[test]
fn a_newer_file_of_any_format_asks_for_an_upgrade() {
    let folder = folder_with(&["topology.toml"]);
    for (name, command) in READERS {
        let newer = text_of(name)
            .replace(r#""version": 1"#, r#""novelty": 0, "version": 99"#)
            .replace("version = 1", "novelty = 0\nversion = 99");
        folder.write("file", &newer);
        folder.run(command).failed_saying(
            "the file has format version 99, but this release reads up to version 1; upgrade Unisono",
        );
    }
}

#[test]
fn a_file_of_any_format_may_be_saved_on_windows() {
    let folder = folder_with(&["topology.toml"]);
    for (name, command) in READERS {
        let marked = format!("\u{feff}{}", text_of(name).replace('\n', "\r\n"));
        let wide: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let [plain, marked, wide] = [text_of(name).into(), marked.into(), wide].map(|bytes| {
            fs::write(folder.path().join("file"), bytes).unwrap();
            folder.run(command).succeeded()
        });
        assert_eq!([&marked, &wide], [&plain; 2], "{name}");
    }
}
