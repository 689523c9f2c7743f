//! Ranks whose variables were set by hand, or by a launcher that Unisono does not know.

use std::fs;
use std::process::{Child, Command};

use unisono::UniqueId;

use crate::common::{UNISONO, finish};
use crate::host::{FIRST, Host, SECOND};
use crate::program::*;

fn rank_of_two(host: &Host, rank: usize, variables: &str) -> Command {
    let mut command = host.command("env");
    command.variables(&format!("UNISONO_RANK={rank} UNISONO_RANKS=2 {variables}"));
    command
}

fn on_each(hosts: &[Host; 2], variables: [&str; 2]) -> [std::io::Result<Child>; 2] {
    [0, 1].map(|rank| rank_of_two(&hosts[rank], rank, variables[rank]).start())
}

fn address() -> String {
    format!("UNISONO_ADDRESS={FIRST}:5000")
}

fn file(host: &Host) -> String {
    format!("UNISONO_FILE={}/id", host.directory().display())
}

#[test]
fn two_runs_on_a_host_do_not_mix() {
    let Some(host) = Host::alone() else { return };
    assert_jobs_do_not_mix(|_, variables| {
        vec![host.command(UNISONO).words("run --ranks 2 --").variables(variables).start()]
    });
}

#[test]
fn pytorch_s_variables_suffice_though_hosts_name_the_master_differently() {
    let Some(hosts) = Host::pair() else { return };
    let ranks = [(0, "localhost"), (1, FIRST)].map(|(rank, master)| {
        let variables = format!("RANK={rank} WORLD_SIZE=2 MASTER_ADDR={master} MASTER_PORT=29500");
        hosts[rank].command("env").variables(&variables).env("LOCAL_WORLD_SIZE", "1").start()
    });
    assert_eq!(assert_job(ranks, 2), [None; 2]);
}

#[test]
fn a_host_id_keeps_ranks_of_one_machine_apart() {
    let Some(host) = Host::alone() else { return };
    let ranks = [0, 1].map(|rank| {
        let own =
            format!("UNISONO_HOST_ID={rank} UNISONO_INTERFACE=lo UNISONO_ADDRESS=localhost:5000");
        rank_of_two(&host, rank, &own).start()
    });
    assert_eq!(assert_job(ranks, 2).len(), 2);
}

#[test]
fn a_file_that_a_killed_job_left_is_harmless() {
    let Some(hosts) = Host::pair() else { return };
    let (file, path) = (file(&hosts[0]), hosts[0].directory().join("id"));
    let killer = r#""$@" & until [ -e $UNISONO_FILE ]; do sleep 0.02; done; kill -KILL $!; wait"#;
    finish(rank_of_two(&hosts[0], 0, &file).args(["sh", "-c", killer, "sh"]).start());
    fs::read_to_string(&path).unwrap().parse::<UniqueId>().unwrap();

    let early = rank_of_two(&hosts[1], 1, &file).start();
    let late =
        rank_of_two(&hosts[0], 0, &file).args(["sh", "-c", r#"sleep 0.5; "$@""#, "sh"]).start();
    assert_eq!(assert_job([early, late], 2).len(), 2);
    assert_eq!(fs::read_dir(hosts[0].directory()).unwrap().count(), 0);
}

#[test]
fn only_the_same_secret_admits_a_rank() {
    let Some(hosts) = Host::pair() else { return };
    let ids = [(); 2].map(|()| format!("UNISONO_ID={}", UniqueId::local().unwrap()));
    let words = ["UNISONO_SECRET=right", "UNISONO_SECRET=wrong"].map(String::from);
    for meeting in [address(), file(&hosts[0])] {
        for secrets in [&words, &ids] {
            let [right, wrong] = secrets.each_ref().map(|secret| format!("{meeting} {secret}"));
            assert_eq!(assert_job(on_each(&hosts, [&right; 2]), 2).len(), 2);
            let [right, wrong] = [right, wrong].map(|it| it + " UNISONO_TIMEOUT=1s");
            let [first, second] = on_each(&hosts, [&right, &wrong]).map(finish);
            first.failed_saying("rank 1");
            second.failed_saying("UNISONO_SECRET");
        }
    }
    assert_eq!(fs::read_dir(hosts[0].directory()).unwrap().count(), 0);
}

#[test]
fn what_keeps_a_rank_from_joining_is_named() {
    let Some([host, _other]) = Host::pair() else { return };
    let (newer, notes) = (host.directory().join("newer"), host.directory().join("notes"));
    fs::write(&newer, format!("{:0<256}", "554e49534f4e4f09")).unwrap();
    fs::write(&notes, "results").unwrap();
    let no_agent = format!(
        "UNISONO_RANK= UNISONO_RANKS= TORCHELASTIC_RUN_ID=none TORCHELASTIC_USE_AGENT_STORE=True \
         RANK=1 WORLD_SIZE=2 MASTER_ADDR={SECOND} MASTER_PORT=29500"
    );
    for (variables, words) in [
        (file(&host), "nothing is posted in the file /"),
        (
            format!("UNISONO_FILE={}", newer.display()),
            "newer holds an invalid unique id: it has format 9",
        ),
        (format!("UNISONO_FILE={}", notes.display()), "was not written by Unisono"),
        (format!("{} {}", address(), file(&host)), "are both set"),
        (
            format!("UNISONO_ADDRESS={FIRST}"),
            "UNISONO_ADDRESS: `10.0.0.1` is not a host and a port",
        ),
        (address(), "10.0.0.1:5000"),
        (
            no_agent,
            "torchrun's store at 10.0.0.2:29500 (MASTER_ADDR and MASTER_PORT): Connection refused",
        ),
    ] {
        let mut rank = rank_of_two(&host, 1, &variables);
        finish(rank.env("UNISONO_TIMEOUT", "100ms").start()).failed_saying(words);
    }
}
