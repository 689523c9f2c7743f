//! NCCL's environment variables.

use crate::suite::on_host;
use crate::try_run;

/// What one small case prints with these variables, and whether it passes.
fn with(variables: &[(&str, &str)]) -> Option<(String, bool)> {
    let mut suite = on_host("processes")?;
    Some(try_run(
        suite.arg("wrong_arguments").env_remove("UNISONO_LOG").envs(variables.iter().copied()),
    ))
}

#[test]
fn the_debug_level_says_what_is_printed() {
    let (version, error, joined, call) =
        ("NCCL version 2.32.7", "is null", "as rank 1 of 3", "begins");
    for (level, subsystems, expected) in [
        ("", "", [false; 4]),
        ("VERSION", "", [true, false, false, false]),
        ("WARN", "ALL", [true, true, false, false]),
        ("INFO", "", [true, true, true, false]),
        ("INFO", "COLL", [true, true, false, true]),
        ("info", "^COLL", [true, true, true, false]),
    ] {
        let Some((log, passes)) = with(&[("NCCL_DEBUG", level), ("NCCL_DEBUG_SUBSYS", subsystems)])
        else {
            return;
        };
        assert!(passes, "{log}");
        assert_eq!(
            [version, error, joined, call].map(|it| log.contains(it)),
            expected,
            "{level} {subsystems}: {log}"
        );
    }
}

#[test]
fn algorithms_and_protocols_map_to_ours_unless_those_are_set() {
    let theirs = [("UNISONO_LOG", "plan"), ("NCCL_ALGO", "Ring"), ("NCCL_PROTO", "Simple")];
    let Some((log, true)) = with(&theirs).inspect(|it| assert!(it.1, "{}", it.0)) else { return };
    assert!(log.contains("by ring/bulk"), "{log}");
    let (log, _) = with(&[&theirs[..], &[("UNISONO_ALGORITHM", "one-phase")]].concat()).unwrap();
    assert!(log.contains("by one-phase/bulk") && !log.contains("ring"), "{log}");
}

#[test]
fn a_wrong_value_is_an_error_that_names_its_variable() {
    for (name, value) in [
        ("NCCL_ALGO", "Rung"),
        ("NCCL_MAX_CTAS", "many"),
        ("NCCL_COMM_ID", "nowhere"),
        ("NCCL_SOCKET_IFNAME", "^"),
    ] {
        let Some((log, passes)) = with(&[(name, value)]) else { return };
        assert!(!passes && log.contains(name), "{log}");
    }
}

#[test]
fn ranks_meet_at_the_address_in_nccl_comm_id() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let Some(mut suite) = on_host("hosts") else { return };
    suite
        .arg("wrong_arguments")
        .env("NCCL_COMM_ID", format!("127.0.0.1:{port}"))
        .env("UNISONO_LOG", "net");
    let log = crate::run(&mut suite);
    assert!(log.contains(&port.to_string()), "{log}");
}
