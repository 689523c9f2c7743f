//! How islands are set up: by default, and from settings or libraries that are wrong.

use std::path::{Path, PathBuf};
use std::time::Duration;

use unisono::{AcceleratorSlice, Communicator, CommunicatorBuilder, Op, Result, UniqueId};
use unisono_device::{Library, Platform};
use unisono_stand_ins::{StandIn, build_plugin, library_path, runtime_path};

const RANKS: usize = 4;

/// What each rank gets from joining with its settings and then running `body`. None leaves early.
fn job<T: Send>(
    configure: impl Fn(usize, CommunicatorBuilder) -> CommunicatorBuilder + Sync,
    body: impl Fn(&Communicator) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    let (id, end) = (UniqueId::local().unwrap(), std::sync::Barrier::new(RANKS));
    let run = |rank| {
        let builder =
            Communicator::builder().timeout(Duration::from_secs(20)).set("interface", "lo");
        let comm = configure(rank, builder).join(&id, rank, RANKS);
        let outcome = comm.as_ref().map_err(Clone::clone).and_then(&body);
        end.wait();
        outcome
    };
    std::thread::scope(|threads| {
        let ranks: Vec<_> = (0..RANKS).map(|rank| threads.spawn(move || run(rank))).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

fn sum_twice(comm: &Communicator) -> Result<()> {
    (0..2).try_for_each(|_| comm.all_reduce(&mut [1.0_f32; 100], Op::Sum))
}

#[track_caller]
fn assert_all_say<T>(outcomes: Vec<Result<T>>, phrases: &[&str]) {
    for (rank, outcome) in outcomes.into_iter().enumerate() {
        let message = outcome.err().map(|error| error.to_string()).unwrap_or_default();
        assert!(
            phrases.iter().all(|it| message.contains(it)),
            "rank {rank}, {phrases:?}: {message}"
        );
    }
}

/// Ranks 1 and 3 have the plugin, and the others none.
fn with_plugin(file: &Path) -> impl Fn(usize, CommunicatorBuilder) -> CommunicatorBuilder + Sync {
    move |rank, builder| match rank % 2 {
        1 => builder.set("island_library", "plugin").set("plugin_path", file.display()),
        _ => builder,
    }
}

/// A copy of the faulty sample, whose name chooses the fault.
fn faulty(folder: &Path, fault: &str) -> PathBuf {
    let file = folder.join(format!("{fault}.so"));
    std::fs::copy(build_plugin("faulty", "").expect("there is a C compiler"), &file).unwrap();
    file
}

fn on_amd(device: usize, builder: CommunicatorBuilder) -> CommunicatorBuilder {
    let runtime = runtime_path(Platform::Hip);
    builder.set("accelerator", format!("hip:{device}")).set("runtime_path", runtime.display())
}

#[test]
fn a_library_that_one_rank_cannot_load_is_named_on_all() {
    let folder = tempfile::tempdir().unwrap();
    let text = folder.path().join("notes.so");
    std::fs::write(&text, "no library").unwrap();
    for (file, cause) in [
        (folder.path().join("missing.so"), "No such file"),
        (text, "UNISONO_PLUGIN_PATH"),
        (library_path(Library::Hccl), "unisonoIslandPlugin"),
        (faulty(folder.path(), "other-version"), "version"),
    ] {
        let configure =
            |rank, builder| if rank == 3 { with_plugin(&file)(rank, builder) } else { builder };
        assert_all_say(job(configure, sum_twice), &["rank 3", file.to_str().unwrap(), cause]);
    }
}

#[test]
fn a_library_that_fails_or_hangs_in_its_set_up_is_named_on_all() {
    let folder = tempfile::tempdir().unwrap();
    let file = faulty(folder.path(), "refuse,1");
    assert_all_say(job(with_plugin(&file), sum_twice), &["rank 3", "refuse,1.so"]);
    let file = faulty(folder.path(), "hang,1");
    let hasty =
        |rank, builder: CommunicatorBuilder| with_plugin(&file)(rank, builder.set("timeout", "2s"));
    assert_all_say(job(hasty, sum_twice), &["hang,1.so", "timeout of 2s"]);
}

#[test]
fn a_library_that_fails_or_stalls_in_a_call_is_named_on_all() {
    let folder = tempfile::tempdir().unwrap();
    for fault in ["fail,1,2", "odd-status,1,2"] {
        let file = faulty(folder.path(), fault);
        assert_all_say(job(with_plugin(&file), sum_twice), &["rank 3", fault]);
    }
    let file = faulty(folder.path(), "stall,1,2");
    let hasty = |rank: usize, builder: CommunicatorBuilder| {
        with_plugin(&file)(rank, builder.set("timeout", if rank % 2 == 1 { "2s" } else { "20s" }))
    };
    assert_all_say(job(hasty, sum_twice), &["stall,1,2.so", "has not done its part"]);
}

#[test]
fn an_island_has_one_library_and_a_library_one_kind_of_device() {
    let sample = build_plugin("sample", "").expect("there is a C compiler");
    let named =
        |rank, builder: CommunicatorBuilder| with_plugin(&sample)(rank, builder.set("island", "a"));
    assert_all_say(job(named, sum_twice), &["island `a`", "rank 1 has the library plugin"]);

    let path = library_path(Library::Cncl);
    let foreign = |rank, builder| {
        on_amd(rank, builder).set("island_library", "cncl").set("cncl_path", path.display())
    };
    assert_all_say(job(foreign, sum_twice), &["is for cnrt devices, but this rank's is hip"]);
}

#[test]
fn devices_get_their_vendors_library_if_all_have_it() {
    let (installed, missing) = (library_path(Library::Rccl), Path::new("/no/librccl.so"));
    let used = |path_of: &(dyn Fn(usize) -> Option<PathBuf> + Sync), library| {
        let configure = |rank, builder| {
            let builder = on_amd(10 + rank, builder).set("island_library", library);
            path_of(rank).into_iter().fold(builder, |it, path| it.set("rccl_path", path.display()))
        };
        job(configure, |comm| {
            let device = StandIn::open(Platform::Hip, 10 + comm.rank())?;
            let (stream, memory) = (device.stream(), device.runtime.allocate(4)?);
            device.upload(stream, memory.address, &(comm.rank() as u32).to_ne_bytes());
            // SAFETY: both are the device's, and outlast the wait for the stream.
            let mut number =
                unsafe { AcceleratorSlice::from_raw(stream.0 as _, memory.address as *mut u32, 1) };
            comm.all_reduce(&mut number, Op::Sum)?;
            assert_eq!(device.download(stream, memory.address, 4), 6_u32.to_ne_bytes());
            Ok(comm.last_algorithm().unwrap())
        })
    };
    let all =
        |outcomes: Vec<Result<String>>| outcomes.into_iter().collect::<Result<Vec<_>>>().unwrap();
    // First, since a library that has been loaded is found with no path.
    assert_eq!(all(used(&|_| None, "auto")), ["one-phase/packets"; RANKS]);
    assert_eq!(all(used(&|_| Some(installed.clone()), "auto")), ["rccl"; RANKS]);
    assert_eq!(all(used(&|_| Some(installed.clone()), "none")), ["one-phase/packets"; RANKS]);
    let one_wrong = used(&|rank| Some(if rank == 2 { missing } else { &installed }.into()), "auto");
    assert_all_say(one_wrong, &["rank 2", "/no/librccl.so"]);
}
