//! Reads configuration files as a user would write them.

mod faults;
mod files;
mod plugins;
mod rules;
mod settings;

use std::fs;
use std::path::Path;

use unisono_compute::Simd;
use unisono_policy::Policy;
use unisono_types::Result;

/// What training mode needs besides a rule. It has 6 lines.
const TRAINING: &str = "[runtime]\nmode = 'training'\n[training.classifier]\n\
    data_parallel_size = 4\ntensor_parallel_size = 2\npipeline_parallel_size = 3\n";

fn read_in(folder: &Path, text: impl AsRef<[u8]>) -> Result<Policy> {
    let path = folder.join("job.toml");
    fs::write(&path, text).unwrap();
    Policy::read(&path, Simd::best())
}

fn read(text: impl AsRef<[u8]>) -> Result<Policy> {
    read_in(tempfile::tempdir().unwrap().path(), text)
}

/// A message from its line number on.
fn placed(message: &str) -> &str {
    message.split_once("job.toml, line ").unwrap_or_else(|| panic!("no place in: {message}")).1
}

fn remarks(policy: &Policy) -> Vec<&str> {
    policy.remarks.iter().map(|remark| placed(remark)).collect()
}

#[track_caller]
fn assert_refused(outcome: Result<Policy>, line: usize, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(placed(&message).starts_with(&format!("{line}: ")), "not line {line}: {message}");
    for word in words {
        assert!(message.contains(word), "no {word:?} in: {message}");
    }
}
