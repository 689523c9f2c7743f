//! `NCCL_DEBUG` and its subsystems, as our log's filter. `UNISONO_LOG` takes precedence.

use std::io::Write;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use unisono_observe::set_log_filter;

use crate::abi::VERSION;
use crate::environment::variable;

/// Ours, each with those of NCCL's that it covers.
const SUBSYSTEMS: &[(&str, &[&str])] = &[
    ("init", &["init", "bootstrap", "destroy", "shm"]),
    ("settings", &["env"]),
    ("net", &["net", "proxy"]),
    ("plan", &["graph", "tuning", "reg"]),
    ("call", &["coll", "p2p", "call"]),
    ("gpu", &["init", "alloc", "nvls"]),
    ("failure", &["init", "ras"]),
    (
        "compress",
        &[
            "coccl",
            "coccl_init",
            "coccl_runtime",
            "coccl_pipeline",
            "coccl_compress",
            "coccl_memory",
        ],
    ),
    ("tuning", &["tuning", "coccl", "coccl_tuning"]),
];

/// `UNREAD`, or whether errors are logged.
static LOGS_ERRORS: AtomicU8 = AtomicU8::new(UNREAD);
const UNREAD: u8 = 2;

/// Whether every error is logged, besides being returned.
pub(crate) fn logs_errors() -> bool {
    if LOGS_ERRORS.load(Relaxed) == UNREAD {
        set_up_logging();
    }
    LOGS_ERRORS.load(Relaxed) == 1
}

#[unsafe(no_mangle)]
extern "C" fn ncclResetDebugInit() {
    set_up_logging();
}

#[unsafe(no_mangle)]
extern "C" fn ncclResetDebugInitInternal() {
    set_up_logging();
}

crate::twin!(ncclResetDebugInit() -> ());

fn set_up_logging() {
    let (ours, level) =
        (variable("UNISONO_LOG"), variable("NCCL_DEBUG").unwrap_or_default().to_lowercase());
    let logs_errors = ours.is_some() || ["warn", "info", "trace"].contains(&&*level);
    let is_first = LOGS_ERRORS.swap(logs_errors.into(), Relaxed) == UNREAD;
    if is_first && ["version", "warn", "info", "trace"].contains(&&*level) {
        let [major, minor, patch] = [VERSION / 10000, VERSION / 100 % 100, VERSION % 100];
        let line =
            format!("NCCL version {major}.{minor}.{patch}+unisono{}\n", env!("CARGO_PKG_VERSION"));
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
    if ours.is_none() {
        let _ = set_log_filter(&log_filter(&level, variable("NCCL_DEBUG_SUBSYS").as_deref()));
    }
}

fn log_filter(level: &str, subsystems: Option<&str>) -> String {
    let list = subsystems.unwrap_or("init,bootstrap,env").to_lowercase();
    let (names, excludes) = list.strip_prefix('^').map_or((&*list, false), |rest| (rest, true));
    let is_named =
        |theirs: &&str| names.split(',').any(|name| [*theirs, "all"].contains(&name.trim()));
    let wanted = SUBSYSTEMS.iter().filter(|(_, theirs)| theirs.iter().any(is_named) != excludes);
    let part = |&(ours, _): &(&str, _)| match (level, ours) {
        // NCCL tells of single calls and plans at this level, and we only at the next.
        ("trace", _) | ("info", "call" | "plan") => Some(format!("{ours}=debug")),
        ("info", _) => Some(format!("{ours}=info")),
        _ => None,
    };
    wanted.filter_map(part).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subsystems_filter_the_information() {
        assert_eq!(log_filter("warn", Some("ALL")), "");
        assert_eq!(log_filter("info", None), "init=info,settings=info,gpu=info,failure=info");
        assert_eq!(log_filter("info", Some("NET,COLL")), "net=info,call=debug");
        assert_eq!(log_filter("trace", Some("^init,env,coll,graph,coccl")), "net=debug");
    }
}
