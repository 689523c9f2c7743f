//! The real launchers of Open MPI and MPICH.

use std::path::PathBuf;
use std::process::Command;

use crate::common::finish;
use crate::find;
use crate::host::{FIRST, Host, SECOND};
use crate::program::*;

#[derive(Clone, Copy)]
pub(crate) enum Family {
    OpenMpi,
    Mpich,
}

pub(crate) struct Cluster {
    family: Family,
    mpirun: PathBuf,
    hosts: [Host; 2],
}

impl Cluster {
    pub(crate) fn new(family: Family) -> Option<Self> {
        let mpirun = match family {
            Family::OpenMpi => find("mpirun.openmpi", "Debian's openmpi-bin"),
            Family::Mpich => find("mpirun.mpich", "Debian's mpich"),
        };
        Some(Self { family, mpirun: mpirun?, hosts: Host::pair()? })
    }

    /// One cluster for each MPI that is installed.
    fn each() -> impl Iterator<Item = Self> {
        [Family::OpenMpi, Family::Mpich].into_iter().filter_map(Self::new)
    }

    pub(crate) fn on_one_host(&self, ranks: usize) -> Command {
        let mut command = self.hosts[0].command(&self.mpirun);
        if let Family::OpenMpi = self.family {
            command.words("--allow-run-as-root --oversubscribe --bind-to none");
        }
        command.arg("-n").arg(ranks.to_string());
        command
    }

    /// Two ranks on the first host and one on the second, with these variables.
    fn on_two_hosts(&self, variables: &str) -> Command {
        let (mut command, shell) = (self.on_one_host(3), self.hosts[1].remote_shell());
        match self.family {
            Family::OpenMpi => command.words("--mca plm_rsh_agent").arg(shell).arg("--host"),
            Family::Mpich => command.words("-launcher ssh -launcher-exec").arg(shell).arg("-hosts"),
        };
        command
            .arg(format!("{FIRST}:2,{SECOND}:1"))
            .words("env UNISONO_TIMEOUT=60s")
            .words(variables);
        command
    }
}

#[test]
fn two_jobs_on_a_host_do_not_mix() {
    for cluster in Cluster::each() {
        assert_jobs_do_not_mix(|_, variables| {
            // Open MPI's launchers race to make and remove a common directory.
            let own = tempfile::tempdir_in(cluster.hosts[0].directory()).unwrap().keep();
            vec![cluster.on_one_host(2).env("TMPDIR", own).variables(variables).start()]
        });
    }
}

#[test]
fn it_wins_inside_a_pod_that_has_a_rank_of_its_own() {
    for cluster in Cluster::each() {
        let pod = "RANK=0 WORLD_SIZE=4 UNISONO_RANK=0 UNISONO_RANKS=4";
        assert_local_job([cluster.on_one_host(3).variables(pod).start()], 3);
    }
}

#[test]
fn hydra_is_found_behind_a_wrapper_that_closes_its_socket() {
    let Some(cluster) = Cluster::new(Family::Mpich) else { return };
    let wrapper = r#"[ $PMI_RANK = 0 ] || exec {PMI_FD}>&-; "$@"; exit"#;
    assert_local_job([cluster.on_one_host(3).args(["bash", "-c", wrapper, "bash"]).start()], 3);
}

#[test]
fn several_hosts_need_an_address_or_a_file() {
    for cluster in Cluster::each() {
        finish(cluster.on_two_hosts("").start()).failed_saying("either UNISONO_ADDRESS");
        let file = cluster.hosts[0].directory().join("id");
        for meeting in [format!("ADDRESS={FIRST}:5000"), format!("FILE={}", file.display())] {
            let job = cluster.on_two_hosts(&format!("UNISONO_{meeting}")).start();
            assert_eq!(assert_job([job], 2), [0, 1, 0].map(Some));
        }
        assert!(!file.exists());
    }
}

#[test]
fn bench_joins_and_prints_once() {
    for cluster in Cluster::each() {
        let address = format!("UNISONO_ADDRESS={FIRST}:5000");
        let output = output_of([cluster.on_two_hosts(&address).start_bench("")]);
        let heading = "ranks 3 = processes 3 x threads 1 x ranks per thread 1; hosts 2";
        assert_eq!([heading, " 102400 "].map(|it| output.matches(it).count()), [1, 1], "{output}");
    }
}
