use super::*;

const TORCHRUN: &str = "TORCHELASTIC_RUN_ID=none RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 \
    LOCAL_WORLD_SIZE=4 MASTER_ADDR=head MASTER_PORT=29500 TORCHELASTIC_USE_AGENT_STORE=True";
const OPEN_MPI: &str = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=6 \
    OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=3 PMIX_NAMESPACE=17";
const HYDRA: &str = "PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1";
const BATCH_SCRIPT: &str = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=64";
const SRUN: &str = "SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_PROCID=9 SLURM_LOCALID=4 \
    SLURM_STEP_NUM_TASKS=10 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=n[08-09]";

/// Later variables override earlier ones.
fn environment(parts: &[&str]) -> Environment {
    Environment::parse(parts.join(" ").as_bytes(), b' ')
}

fn place(parts: &[&str]) -> Option<(usize, usize, Option<usize>)> {
    let environment = environment(parts);
    let place = Launcher::innermost(&environment)?.place(&environment).unwrap();
    Some((place.rank, place.ranks, place.local_rank))
}

fn meeting(parts: &[&str]) -> Result<Meeting> {
    let environment = environment(parts);
    let launcher = Launcher::innermost(&environment).unwrap();
    launcher.meeting(&environment, launcher.place(&environment)?.ranks)
}

#[test]
fn any_launcher_comes_before_the_step_that_it_runs_in() {
    assert_eq!(place(&[SRUN, "PMI_RANK=0 PMI_SIZE=1"]), Some((9, 10, Some(4))));
    assert_eq!(place(&[SRUN, TORCHRUN]), Some((5, 8, Some(1))));
    assert_eq!(place(&[SRUN, OPEN_MPI]), Some((3, 6, Some(0))));
    assert_eq!(place(&[SRUN, HYDRA]), Some((2, 3, Some(0))));
    assert_eq!(place(&[SRUN, "RANK=1 WORLD_SIZE=2"]), Some((1, 2, None)));
    assert_eq!(place(&[SRUN, TORCHRUN, "UNISONO_RANK=0 UNISONO_RANKS=2"]), Some((0, 2, None)));
}

#[test]
fn shells_and_stray_variables_are_no_job() {
    assert_eq!(place(&[BATCH_SCRIPT, "WORLD_SIZE=64 MASTER_ADDR=head"]), None);
    assert_eq!(place(&[SRUN, "SLURM_STEP_ID=4294967290"]), None);
    assert_eq!(place(&["RANK=captain UNISONO_RANK= UNISONO_ADDRESS=head:1"]), None);
}

#[test]
fn several_hosts_meet_where_the_launcher_points() {
    let at = |address: &str| Meeting::Address(address.into());
    let no_store = "TORCHELASTIC_USE_AGENT_STORE=False";
    for (parts, expected) in [
        (&[TORCHRUN][..], Meeting::Store("head:29500".into())),
        (&[TORCHRUN, no_store], at("head:29501")),
        (&[TORCHRUN, no_store, "MASTER_ADDR=fd00::1"], at("[fd00::1]:29501")),
        (&[TORCHRUN, no_store, "MASTER_ADDR=localhost"], at("0.0.0.0:29501")),
        (&["RANK=0 WORLD_SIZE=2 MASTER_ADDR=[::1] MASTER_PORT=80"], at("[::1]:81")),
        (&[SRUN], at("n08:20709")),
        (&[SRUN, "SLURM_STEP_RESV_PORTS=12000,12006-12007"], at("n08:12007")),
    ] {
        assert_eq!(meeting(parts).unwrap(), expected);
    }
}

#[test]
fn jobs_on_one_host_have_different_names() {
    let name = |parts: &[&str]| {
        let Meeting::OneHost(words) = meeting(parts).unwrap() else { panic!("{parts:?}") };
        let environment = environment(parts);
        (Launcher::innermost(&environment).unwrap().job(&environment), words)
    };
    for (launcher, one_host, another_job) in [
        (TORCHRUN, "LOCAL_WORLD_SIZE=8", "MASTER_PORT=29600"),
        (TORCHRUN, "LOCAL_WORLD_SIZE=8", "TORCHELASTIC_RUN_ID=other"),
        (OPEN_MPI, "OMPI_COMM_WORLD_LOCAL_SIZE=6", "PMIX_NAMESPACE=18"),
        (OPEN_MPI, "OMPI_COMM_WORLD_LOCAL_SIZE=6", "PMIX_SERVER_URI2=elsewhere"),
        (SRUN, "SLURM_STEP_NUM_NODES=1", "SLURM_JOB_ID=8"),
        (SRUN, "SLURM_STEP_NUM_NODES=1", "SLURM_STEP_ID=3"),
    ] {
        assert_ne!(name(&[launcher, one_host]), name(&[launcher, one_host, another_job]));
    }
}

#[test]
fn what_is_missing_or_malformed_is_named() {
    for (parts, expected) in [
        (&["UNISONO_RANK=0"][..], "UNISONO_RANKS is not set"),
        (&["UNISONO_RANK=0 UNISONO_RANKS=2"], "UNISONO_ID is not set. Give every rank either"),
        (&["UNISONO_RANK=0 UNISONO_RANKS=2 UNISONO_ID=12"], "UNISONO_ID: invalid unique id"),
        (&["RANK=0 WORLD_SIZE=2"], "MASTER_ADDR and MASTER_PORT are not both set"),
        (&["RANK=0 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=65535"], "MASTER_PORT is `65535`"),
        (&[TORCHRUN, "RANK=-1"], "by torchrun: RANK is `-1`, which is not a whole number"),
        (&[TORCHRUN, "RANK=8"], "RANK and WORLD_SIZE: rank is 8"),
        (&[TORCHRUN, "LOCAL_RANK=one"], "LOCAL_RANK is `one`"),
        (&[TORCHRUN, "MASTER_PORT=0"], "MASTER_PORT is `0`, which is not a port"),
        (&[TORCHRUN, "MASTER_ADDR=head:29500"], "MASTER_ADDR is `head:29500`"),
        (&[OPEN_MPI], "gives no address. Give every rank either UNISONO_ADDRESS"),
        (&[HYDRA], "or UNISONO_FILE"),
        (&[HYDRA, "PMI_RANK="], "PMI_RANK is not set"),
        (&[SRUN, "SLURM_STEP_ID=x"], "SLURM_STEP_ID is `x`"),
        (&[SRUN, "SLURM_STEP_NODELIST=n[08"], "SLURM_STEP_NODELIST is `n[08`"),
        (&[SRUN, "SLURM_STEP_RESV_PORTS=1-"], "SLURM_STEP_RESV_PORTS is `1-`"),
        (&[SRUN, "SLURM_DISTRIBUTION=arbitrary"], "does not say where task 0 is"),
    ] {
        let message = meeting(parts).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
