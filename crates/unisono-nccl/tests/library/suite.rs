//! Compiles and runs the cases in `suite/`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{in_crate, library, nvidia, run};

/// The suite on host buffers.
pub(crate) fn on_host(layout: &str) -> Option<Command> {
    static PROGRAM: LazyLock<Option<PathBuf>> = LazyLock::new(|| compile(false));
    let mut command = Command::new(PROGRAM.as_ref()?);
    command.arg(layout);
    Some(command)
}

fn on_gpu(layout: &str) -> Option<Command> {
    static PROGRAM: LazyLock<Option<PathBuf>> = LazyLock::new(|| compile(true));
    if !unisono_device::Device::count().is_ok_and(|count| count > 0) {
        unisono_stand_ins::skip_without_gpu("there is no GPU");
        return None;
    }
    let mut command = Command::new(PROGRAM.as_ref()?);
    command.arg(layout);
    Some(command)
}

fn compile(with_gpu: bool) -> Option<PathBuf> {
    let (nvidia, mut cc) = (nvidia()?, Command::new("cc"));
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("suite-{with_gpu}"));
    cc.args(["-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"]).arg(&program);
    // NVIDIA's `nccl.h` comes before ours.
    cc.arg("-I").arg(nvidia.join("nccl/include")).arg("-isystem").arg(nvidia.join("cu13/include"));
    cc.arg("-I").arg(in_crate("include")).arg("-I").arg(in_crate("../unisono-device/include"));
    let files =
        std::fs::read_dir(in_crate("tests/library/suite")).unwrap().map(|it| it.unwrap().path());
    cc.args(files.filter(|file| file.extension().is_some_and(|it| it == "c"))).arg(library());
    if with_gpu {
        let folder = nvidia.join("cu13/lib");
        cc.arg("-DWITH_GPU")
            .arg(folder.join("libcudart.so.13"))
            .arg(format!("-Wl,-rpath,{}", folder.display()));
    }
    run(&mut cc);
    Some(program)
}

/// For each count of an all-reduce, whether rank 0 lent its buffers.
fn assert_only_registered_buffers_are_lent(suite: &mut Command) {
    let log = run(suite.arg("registered_buffers").env("UNISONO_LOG", "plan"));
    let is_lent = |count| {
        let plan = format!("rank 0 has planned all-reduce(count {count}");
        log.lines().find(|line| line.contains(&plan)).expect(&log).contains("/direct")
    };
    assert_eq!([6_000_000, 6_000_001, 5_999_999].map(is_lent), [false, true, false], "{log}");
}

macro_rules! layouts {
    ($suite:path: $($layout:ident)*) => {$(
        #[test]
        fn $layout() {
            if let Some(mut suite) = $suite(stringify!($layout)) {
                crate::run(&mut suite);
            }
        }
    )*};
}

layouts!(on_host: processes threads hosts);

#[test]
fn registration_switches_staging_off() {
    on_host("processes").iter_mut().for_each(assert_only_registered_buffers_are_lent);
}

mod gpu {
    layouts!(super::on_gpu: processes threads hosts mixed);

    #[test]
    fn registration_switches_staging_off() {
        for (layout, setting, value) in
            [("threads", "UNISONO_GPU_PATH", "staged"), ("processes", "UNISONO_PROTOCOL", "direct")]
        {
            if let Some(mut suite) = super::on_gpu(layout) {
                super::assert_only_registered_buffers_are_lent(suite.env(setting, value));
            }
        }
    }
}
