//! Catches misspelt environment variables, which would otherwise do nothing in silence.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const PREFIX: &str = "UNISONO_";
const TEST_PREFIX: &str = "UNISONO_TEST_";

/// Warns of each `UNISONO_*` variable whose full name is not in `known`. Only a process's first
/// call does anything. Values are never shown, because one may be a secret.
pub fn warn_of_unknown_variables(known: &[&str]) {
    static DONE: AtomicBool = AtomicBool::new(false);
    if DONE.swap(true, Relaxed) {
        return;
    }
    for (name, _) in std::env::vars_os() {
        if let Some(complaint) = complaint(&name.to_string_lossy(), known) {
            crate::log!(Settings, Warn, "{complaint}");
        }
    }
}

fn complaint(name: &str, known: &[&str]) -> Option<String> {
    let upper = name.to_ascii_uppercase();
    let stem = upper.strip_prefix(PREFIX)?;
    if known.contains(&name) || name.starts_with(TEST_PREFIX) {
        return None;
    }
    let likeness = |other: &str| {
        strsim::normalized_damerau_levenshtein(stem, other.strip_prefix(PREFIX).unwrap_or(other))
    };
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
    Some(format!("{} is not a setting{hint}", name.escape_debug()))
}

#[cfg(test)]
mod tests {
    use super::complaint;

    const KNOWN: &[&str] =
        &["UNISONO_ID", "UNISONO_LIVENESS_TIMEOUT", "UNISONO_LOG", "UNISONO_TIMEOUT"];

    #[test]
    fn the_nearest_name_is_offered() {
        for (name, nearest) in [
            ("UNISONO_TIMOUT", "UNISONO_TIMEOUT"),
            ("Unisono_timeout", "UNISONO_TIMEOUT"),
            ("UNISONO_LIVENESS", "UNISONO_LIVENESS_TIMEOUT"),
            ("UNISONO_LOG_LEVEL", "UNISONO_LOG"),
        ] {
            let expected = format!("{name} is not a setting; did you mean {nearest}?");
            assert_eq!(complaint(name, KNOWN), Some(expected));
        }
        assert_eq!(complaint("UNISONO_X", &[]).unwrap(), "UNISONO_X is not a setting");
    }

    #[test]
    fn known_test_and_foreign_names_pass() {
        for name in ["UNISONO_LOG", "UNISONO_TEST_SEED", "UNISONO", "MY_UNISONO_LOG", "PATH"] {
            assert_eq!(complaint(name, KNOWN), None);
        }
    }
}
