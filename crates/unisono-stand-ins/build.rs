//! Compiles the stand-ins.

#[path = "src/files.rs"]
mod files;

use std::path::PathBuf;
use std::process::Command;

const DRIVER_TABLE: &str = "../unisono-device/src/cuda/mod.rs";

fn out(file: &str) -> String {
    let path = PathBuf::from(std::env::var_os("OUT_DIR").unwrap()).join(file);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    path.into_os_string().into_string().unwrap()
}

/// Compiles `arguments`, which spaces separate, and `files` into `output`.
fn compile(output: &str, arguments: &str, files: &[String]) -> String {
    let output = out(output);
    let status = Command::new("cc")
        .args(["-std=gnu11", "-O1", "-g", "-Wall", "-Wextra", "-fPIC", "-pthread", "-Ic/core"])
        .args(["-Ic/include", "-I../../plugins/include"])
        .args(arguments.split_whitespace())
        .args(files)
        .args(["-o", &output])
        .status();
    assert!(status.is_ok_and(|status| status.success()), "cannot compile {output} with cc");
    output
}

fn link(output: &str, arguments: &str, files: &[String]) -> String {
    // As hardened builds do, which seals the table of imports.
    let options = "-shared -Wl,-z,now,-z,relro,-z,defs,--no-as-needed";
    compile(output, &format!("{options} {arguments}"), &[files, &["-lm".into()]].concat())
}

fn object(name: &str) -> String {
    compile(&format!("{name}.o"), &format!("-c c/core/{name}.c"), &[])
}

/// Every function in our table of the driver, failing, unless `driver.c` has it.
fn driver_refusals() -> String {
    let table = std::fs::read_to_string(DRIVER_TABLE).unwrap();
    let names = table.split("fn cu").skip(1).filter_map(|rest| rest.split_once('('));
    let refusal = |(name, _)| format!("__attribute__((weak)) int cu{name}() {{ return 801; }}\n");
    let source = out("refusals.c");
    std::fs::write(&source, names.map(refusal).collect::<String>()).unwrap();
    source
}

fn runtime_arguments(platform: &str) -> &'static str {
    match platform {
        "cuda" => {
            "c/runtimes/driver.c -DFIRST_CURRENT=-1 -DPINNED_OFFSET=0 -Wl,-soname,libcuda.so.1"
        }
        "cudart" | "xpu" => "c/runtimes/cuda_like.c -DPREFIX=cuda",
        "hip" => "c/runtimes/cuda_like.c -DPREFIX=hip -DHOST_ALLOC=HostMalloc -DHOST_FREE=HostFree",
        "maca" => "c/runtimes/cuda_like.c -DPREFIX=mc -DHOST_ALLOC=MallocHost",
        "musa" => "c/runtimes/cuda_like.c -DPREFIX=musa",
        "cnrt" => "c/runtimes/cnrt.c",
        _ => "c/runtimes/ascend.c -DFIRST_CURRENT=-1",
    }
}

fn library_arguments(library: &str) -> String {
    let like_nccl = |prefix, device, version, types, all_to_all: Option<&str>| {
        let later = all_to_all.map(|name| format!("-DALL_TO_ALL_NAME={name}")).unwrap_or_default();
        format!(
            "c/libraries/nccl.c -DPREFIX={prefix} -DDEVICE_NAME=Comm{device}Device \
             -DVERSION={version} -DTYPES={types} {later}"
        )
    };
    match library {
        "nccl" => like_nccl("nccl", "Cu", 22803, 12, Some("AlltoAll")) + " -Wl,-rpath,$ORIGIN",
        "rccl" => like_nccl("nccl", "Cu", 22105, 10, Some("AllToAll")),
        "ixccl" => like_nccl("nccl", "Cu", 21403, 8, None),
        "duccl" => like_nccl("nccl", "Cu", 21803, 9, None),
        "mccl" => like_nccl("mccl", "Mc", 21605, 10, Some("AllToAll")),
        "musaccl" => like_nccl("mccl", "Mu", 21104, 9, None),
        _ => format!("c/libraries/{library}.c"),
    }
}

fn main() {
    for source in ["c", DRIVER_TABLE, "../../plugins"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let stream = object("stream");
    for (platform, file) in files::RUNTIMES {
        let arguments = format!("{} c/core/faults.c c/core/memory.c", runtime_arguments(platform));
        let refusals = (platform == "cuda").then(driver_refusals);
        link(file, &arguments, &Vec::from_iter([stream.clone()].into_iter().chain(refusals)));
    }
    let island = ["comm", "exchange", "reduce"].map(object);
    for (library, platform, file) in files::LIBRARIES {
        let runtime = out(files::runtime_file(platform));
        let built = link(file, &library_arguments(library), &[&island[..], &[runtime]].concat());
        if *library == "xccl" {
            link(files::XCCL_PLUGIN, "../../plugins/xccl/plugin.c", &[built]);
            std::fs::copy("c/include/bkcl.h", out("xpu/include/bkcl.h")).unwrap();
        }
    }
    link(files::INTERPOSER, "c/libraries/interposer.c -Wl,-soname,libnccl.so.2", &[]);
}
