//! What reaches standard error under each environment.

mod common;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use common::{is_child, rerun, stderr_of};
use unisono_observe::{log, set_log_filter, warn_of_unknown_variables};

fn say_everything() {
    let peer = 3;
    log!(Net, Debug, "dialling {peer}");
    log!(Init, Info, "joined");
    log!(Failure, Warn, "lost {}", peer);
}

fn messages(lines: &[String]) -> Vec<&str> {
    lines.iter().map(|line| line.split_once(" unisono ").unwrap().1).collect()
}

#[test]
fn the_variable_chooses_the_lines() {
    if is_child() {
        return say_everything();
    }
    assert_eq!(messages(&stderr_of(&mut rerun())), ["warn failure: lost 3"]);
    assert!(stderr_of(rerun().env("UNISONO_LOG", "off")).is_empty());
    let lines = stderr_of(rerun().env("UNISONO_LOG", "Net, failure = off, info"));
    assert_eq!(messages(&lines), ["debug net: dialling 3", "info init: joined"]);

    let lines = stderr_of(rerun().env("UNISONO_LOG", OsStr::from_bytes(b"off,loud,\xff,init")));
    let [warning, "info init: joined"] = messages(&lines)[..] else { panic!("{lines:?}") };
    assert!(warning.starts_with("warn settings: UNISONO_LOG: ignoring `loud` and"), "{warning}");
}

#[test]
fn a_line_says_when_and_where() {
    if is_child() {
        return log!(Gpu, Warn, "{}", std::process::id());
    }
    let lines = stderr_of(&mut rerun());
    let words: Vec<_> = lines[0].split(' ').collect();
    let [time, place, "unisono", "warn", "gpu:", pid] = words[..] else { panic!("{words:?}") };
    humantime::parse_rfc3339(time).unwrap();
    assert_eq!(place, format!("{}:{pid}", rustix::system::uname().nodename().to_str().unwrap()));
}

#[test]
fn code_replaces_the_filter() {
    if is_child() {
        set_log_filter("off,net").unwrap();
        say_everything();
        set_log_filter("off,init,nonsense").unwrap_err();
        say_everything();
        return log!(Call, Warn, "{}", "arguments are not evaluated".parse::<u8>().unwrap());
    }
    let lines = stderr_of(rerun().env("UNISONO_LOG", "debug"));
    assert_eq!(messages(&lines), ["debug net: dialling 3", "info init: joined"]);
}

#[test]
fn standard_error_may_be_broken_or_closed() {
    if is_child() {
        say_everything();
        // SAFETY: this process runs one test, which opens nothing that could take the number.
        unsafe { libc::close(libc::STDERR_FILENO) };
        return say_everything();
    }
    let (_, writer) = std::io::pipe().unwrap();
    assert!(rerun().stderr(writer).output().unwrap().status.success());
}

#[test]
fn unknown_variables_are_named_once_without_their_values() {
    if is_child() {
        for _ in 0..2 {
            warn_of_unknown_variables(&["UNISONO_SECRET", "UNISONO_TIMEOUT"]);
        }
        return;
    }
    let names: [&[u8]; 5] =
        [b"UNISONO_TIMOUT", b"UNISONO_TIMEOUT", b"unisono_secret", b"UNISONO_SECRE\xff", b"\xfe"];
    let value = OsStr::from_bytes(b"private\xff");
    let lines = stderr_of(rerun().envs(names.map(|name| (OsStr::from_bytes(name), value))));
    let mut messages = messages(&lines);
    messages.sort_unstable();
    assert_eq!(
        messages,
        [
            "warn settings: UNISONO_SECRE\u{fffd} is not a setting; did you mean UNISONO_SECRET?",
            "warn settings: UNISONO_TIMOUT is not a setting; did you mean UNISONO_TIMEOUT?",
            "warn settings: unisono_secret is not a setting; did you mean UNISONO_SECRET?",
        ]
    );
}
