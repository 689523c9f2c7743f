//! Finding NVRTC and compiling with it, which needs no GPU.

#[path = "frames/formats.rs"]
mod formats;

use std::process::Command;

use unisono_device::kernel::compile_coding_mover_by;
use unisono_device::{Source, compile, nvrtc_info};
use unisono_types::ErrorKind;

const SOURCE: Source = Source {
    name: "store.cu",
    text: "#include \"value.h\"\nextern \"C\" __global__ void store(int* to) { *to = VALUE; }",
    headers: &[("value.h", "#ifndef VALUE\n#define VALUE 7\n#endif")],
    options: &[],
};

fn has_nvrtc() -> bool {
    let Err(reason) = nvrtc_info() else { return true };
    unisono_stand_ins::skip(reason);
    false
}

/// Runs `finds_nvrtc_and_compiles_from_several_threads` in a process with these variables.
fn run_with(variables: &[(&str, &std::path::Path)]) -> (bool, String) {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "finds_nvrtc_and_compiles_from_several_threads"])
        .env("CI", "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    )
}

#[test]
fn finds_nvrtc_and_compiles_from_several_threads() {
    if !has_nvrtc() {
        return;
    }
    let images = std::thread::scope(|scope| {
        let threads = [(8, 0), (9, 0), (9, 0)]
            .map(|capability| scope.spawn(move || compile(&SOURCE, capability)));
        threads.map(|thread| thread.join().unwrap().unwrap())
    });
    assert!(images.iter().all(|image| image.starts_with(b"\x7fELF")));
    assert!(images[0] != images[1] && images[1] == images[2]);
}

#[test]
fn the_mover_compiles_with_codecs() {
    if !has_nvrtc() {
        return;
    }
    for formats in [formats::toy_formats(), formats::built_in_formats()] {
        let image = compile_coding_mover_by(&formats, &|it| compile(it, (9, 0)));
        assert!(image.unwrap().starts_with(b"\x7fELF"));
    }
}

#[test]
fn a_gpu_newer_than_nvrtc_gets_ptx() {
    if !has_nvrtc() {
        return;
    }
    let options = ["-DVALUE=123456".to_owned()];
    let ptx = String::from_utf8(compile(&Source { options: &options, ..SOURCE }, (99, 0)).unwrap())
        .unwrap();
    assert!(ptx.contains(".entry store") && ptx.contains("123456"), "{ptx}");
}

#[test]
fn errors_name_their_cause() {
    if !has_nvrtc() {
        return;
    }
    let error = compile(&Source { text: "int x = missing_name;", ..SOURCE }, (9, 0)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Device);
    assert!(
        ["store.cu(1)", "missing_name"].iter().all(|part| error.to_string().contains(part)),
        "{error}"
    );
    assert_eq!(
        compile(&Source { text: "\0", ..SOURCE }, (9, 0)).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    assert_eq!(compile(&SOURCE, (2, 0)).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn the_variables_choose_the_library_and_the_cache() {
    if !has_nvrtc() {
        return;
    }
    let (library, _) = nvrtc_info().unwrap();
    for place in [&library, library.parent().unwrap()] {
        let cache = tempfile::tempdir().unwrap();
        let (passed, output) =
            run_with(&[("UNISONO_NVRTC", place), ("UNISONO_CACHE", cache.path())]);
        assert!(passed, "{output}");
        assert_eq!(
            cache
                .path()
                .read_dir()
                .unwrap()
                .filter(|entry| is_kernel(entry.as_ref().unwrap()))
                .count(),
            2
        );
    }
}

fn is_kernel(entry: &std::fs::DirEntry) -> bool {
    entry.path().extension().is_some_and(|extension| extension == "kernel")
}

#[test]
fn a_wrong_path_is_reported_with_advice_and_nothing_else_is_tried() {
    let empty = tempfile::tempdir().unwrap();
    for place in [empty.path(), &empty.path().join("libnvrtc.so.13")] {
        let (passed, output) = run_with(&[("UNISONO_NVRTC", place)]);
        assert!(
            !passed && output.contains(place.to_str().unwrap()) && output.contains("pip install"),
            "{output}"
        );
    }
}
