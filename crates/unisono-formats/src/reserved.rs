//! The names that no schedule may have. Stored schedules have any other, so these never change.

use crate::limits::check_name;

/// The built-in algorithms of the first release.
const NAMES: [&str; 9] = [
    "one-phase",
    "two-phase",
    "ring",
    "tree",
    "halving-doubling",
    "recursive-doubling",
    "hierarchical",
    "hierarchical-small",
    "hierarchical-doubling",
];
/// The name of every later one starts with this.
const PREFIX: &str = "unisono-";

/// Calls are logged as `name/protocol`, where a schedule must not pass for a built-in algorithm.
pub(crate) fn check_own_name(name: &str) -> Result<(), String> {
    check_name(name)?;
    let head = name.split('/').next().unwrap_or(name).trim();
    let plain = head.to_ascii_lowercase().replace('_', "-");
    let why = if NAMES.contains(&plain.as_str()) {
        "names a built-in algorithm".into()
    } else if plain.starts_with(PREFIX) {
        format!("starts with `{PREFIX}`, which is kept for built-in algorithms")
    } else {
        return Ok(());
    };
    Err(format!("`{plain}` {why}; take another name, like `my-{plain}`"))
}

#[cfg(test)]
mod tests {
    use unisono_schedule::Algorithm;

    use super::{PREFIX, check_own_name};

    #[test]
    fn no_built_in_algorithm_takes_a_name_that_users_may_have() {
        for algorithm in Algorithm::ALL {
            assert!(
                check_own_name(algorithm.name()).is_err(),
                "a stored schedule may be called `{algorithm}`; name it `{PREFIX}{algorithm}`"
            );
        }
    }

    #[test]
    fn only_the_first_names_and_the_prefix_are_reserved() {
        for name in [" Two_Phase", "ring/bulk", "unisono-bruck", "UNISONO_bruck/bulk"] {
            assert!(check_own_name(name).is_err(), "{name}");
        }
        for name in ["bruck", "double-tree", "ring-2", "my/ring", "unisono", "my-unisono-ring"] {
            assert_eq!(check_own_name(name), Ok(()));
        }
    }
}
