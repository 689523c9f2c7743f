//! Jobs that have a policy.

use std::io::Write;

use tempfile::NamedTempFile;

use super::{Member, TIMEOUT};

pub(crate) const OPERATIONS: [&str; 5] =
    ["all_reduce", "reduce_scatter", "all_gather", "all_to_all", "sendrecv"];

/// A policy without a threshold, whose every rule has these scopes. Each is a name and its lines.
pub(crate) fn policy(autotune: &str, scopes: &[(&str, &str)]) -> String {
    let rule = |operation| {
        scopes.iter().map(move |(scope, lines)| format!("[normal.{operation}.{scope}]\n{lines}\n"))
    };
    let rules: String = OPERATIONS.into_iter().flat_map(rule).collect();
    format!(
        "[runtime]\nmode = \"normal\"\ncompression_threshold_bytes = 0\n[autotune]\n{autotune}\n{rules}"
    )
}

pub(crate) fn file_with(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

impl Member {
    /// Runs `body` in a new job of the same ranks, each of which has its own copy of `policy`.
    pub(crate) fn with_policy(&self, policy: &str, body: impl FnOnce(&Member)) {
        let file = file_with(policy);
        // A GPU compiles the policy's codecs while it joins.
        let timeout = if self.setup.on_gpu() { 6 * TIMEOUT } else { TIMEOUT };
        self.in_new_job(
            |builder| builder.set("config", file.path().display()).timeout(timeout),
            body,
        );
    }
}
