use std::path::{Path, PathBuf};
use std::process::Command;

use libloading::os::unix::{Library as Object, RTLD_GLOBAL, RTLD_NOW};
use unisono_device::{Library, Platform};
use unisono_stand_ins::{StandIn, interposer_path, library_path, runtime_path, skip};
use unisono_types::ErrorKind::{Device, Unsupported};

use crate::devices::join;
use crate::{assert_passes, assert_says, bench, child, island, role, unused};

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn home(file: &Path) -> &Path {
    file.ancestors().nth(2).unwrap()
}

#[track_caller]
fn assert_finds(library: Library, path: Option<&Path>) {
    let description = library.load(path).unwrap().description().to_owned();
    assert!(description.contains(text(&library_path(library))), "{description}");
}

#[test]
fn a_library_describes_itself() {
    let path = library_path(Library::Rccl);
    let rccl = Library::Rccl.load(path.parent()).unwrap();
    assert_eq!(rccl.description(), format!("RCCL 2.21.5 ({})", path.display()));
    assert_eq!(rccl.platform(), Some(Platform::Hip));
}

#[test]
fn a_missing_or_broken_file_is_named_with_its_setting() {
    let folder = tempfile::tempdir().unwrap();
    let broken = folder.path().join("broken.so");
    std::fs::write(&broken, "not a library").unwrap();
    for path in [folder.path(), &folder.path().join("missing.so"), &broken] {
        for &library in &Library::ALL[..Library::Xccl as usize] {
            let title = library.name().to_uppercase();
            let parts = [&title, text(path), &format!("UNISONO_{title}_PATH")];
            assert_says(library.load(Some(path)), Unsupported, &parts);
        }
        for platform in Platform::ALL {
            assert_says(
                platform.open(0, Some(path)),
                Unsupported,
                &[text(path), "UNISONO_RUNTIME_PATH"],
            );
        }
    }
}

#[test]
fn another_vendors_file_is_refused() {
    for (wanted, given, reason) in [
        (Library::Mccl, Library::Musaccl, "no mcclCommMcDevice"),
        (Library::Musaccl, Library::Mccl, "no mcclCommMuDevice"),
        (Library::Rccl, Library::Ixccl, "no hipGetDevice"),
        (Library::Nccl, Library::Rccl, "uses hipGetDevice"),
        (Library::Nccl, Library::Mccl, "no ncclGetVersion"),
        (Library::Cncl, Library::Hccl, "no cnclGetLibVersion"),
        (Library::Hccl, Library::Cncl, "no HcclGetRootInfo"),
    ] {
        let path = library_path(given);
        assert_says(wanted.load(Some(&path)), Unsupported, &[text(&path), reason]);
    }
    let musa = runtime_path(Platform::Musa);
    assert_says(Platform::Hip.open(0, Some(&musa)), Unsupported, &["no hipGetDeviceCount"]);
    assert_says(Platform::Cuda.open(0, Some(&musa)), Unsupported, &[text(&musa), "no cuInit"]);
}

#[test]
fn a_cncl_with_unknown_constants_is_refused() {
    let device = &unused(Library::Cncl, 1)[0];
    device.inject("version=9");
    let outcome = device.as_current(|| Library::Cncl.load(Some(&library_path(Library::Cncl))));
    assert_says(outcome, Unsupported, &["version 1.9"]);
}

#[test]
fn the_usual_places_are_searched() {
    if role().is_none() {
        let musa = library_path(Library::Musaccl);
        let mut child = child("searcher");
        child.env("MACA_PATH", home(&library_path(Library::Mccl)));
        child.env("NEUWARE_HOME", home(&library_path(Library::Cncl)));
        child.env("LD_LIBRARY_PATH", musa.parent().unwrap());
        return assert_passes(
            child.env("STAND_IN_FAULT", "cnrtGetDeviceCount=77").spawn().unwrap(),
        );
    }
    // The loader's path has the other libmccl.
    assert_finds(Library::Mccl, None);
    assert_finds(Library::Musaccl, None);
    assert_finds(Library::Cncl, None);
    Platform::Musa.open(0, None).unwrap();
    assert_says(Platform::Cnrt.open(0, None), Device, &["cnrtGetDeviceCount", "77"]);
    assert_finds(Library::Rccl, Some(&library_path(Library::Rccl)));
    // Only because they are loaded now.
    assert_finds(Library::Rccl, None);
    Platform::Hip.open(0, None).unwrap();
}

#[test]
fn nothing_in_the_usual_places_is_an_error_that_lists_them() {
    if role().is_none() {
        return assert_passes(child("searcher").env_remove("ASCEND_HOME_PATH").spawn().unwrap());
    }
    let Err(error) = Library::Hccl.load(None) else {
        return skip("HCCL is installed");
    };
    let parts = ["libhccl.so", "$ASCEND_HOME_PATH", "UNISONO_HCCL_PATH"];
    assert!(!error.to_string().contains("Rejected"), "{error}");
    assert_says::<()>(Err(error), Unsupported, &parts);
}

#[test]
fn nccl_works_beneath_our_own_c_library() {
    let (ours, real) = (interposer_path(), library_path(Library::Nccl));
    let Some(role) = role() else {
        for role in ["loaded by us", "loaded by the program"] {
            let mut child = child(role);
            child.env("LD_PRELOAD", &ours).env("LD_LIBRARY_PATH", real.parent().unwrap());
            assert_passes(child.spawn().unwrap());
        }
        return;
    };
    let device = StandIn::unused(Platform::Cuda).unwrap();
    if role == "loaded by the program" {
        // SAFETY: it is the stand-in.
        std::mem::forget(unsafe { Object::open(Some(&real), RTLD_NOW | RTLD_GLOBAL) }.unwrap());
    }
    assert_says(Library::Nccl.load(Some(&ours)), Unsupported, &["Unisono's own"]);
    assert_finds(Library::Nccl, None);
    island(Library::Nccl, &[device])[0].conform().unwrap();
}

#[test]
fn the_script_builds_a_working_xccl_plugin() {
    let folder = tempfile::tempdir().unwrap();
    let built = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/build-plugins"))
        .args([text(folder.path()), "xccl"])
        .env("XCCL_HOME", home(&library_path(Library::Xccl)))
        .output()
        .unwrap();
    let messages = String::from_utf8_lossy(&built.stderr);
    if built.status.code() == Some(3) {
        return skip(messages.trim());
    }
    assert!(built.status.success() && messages.is_empty(), "{messages}");
    let xccl = Library::Xccl.load(Some(folder.path())).unwrap();
    let seat = (xccl, bench(&unused(Library::Xccl, 1)[0]));
    join(&[seat]).remove(0).and_then(|member| member.conform()).unwrap();
}

/// A file of NVIDIA's wheels, which `scripts/test` installs.
fn wheel_file(file: &str) -> Option<PathBuf> {
    let nvidia = std::env::var_os("UNISONO_NVRTC").map(PathBuf::from);
    let found = nvidia.and_then(|nvrtc| Some(nvrtc.ancestors().nth(3)?.join(file)));
    let found = found.filter(|file| file.exists());
    if found.is_none() {
        skip(format_args!("there is no {file} beside UNISONO_NVRTC"));
    }
    found
}

#[test]
fn the_real_nccl_is_found_beneath_our_own_c_library() {
    let Some(real) = wheel_file("nccl/lib/libnccl.so.2") else { return };
    if role().is_none() {
        let environment = real.ancestors().nth(7).unwrap();
        let mut child = child("preloaded");
        child.env("LD_PRELOAD", interposer_path()).env("VIRTUAL_ENV", environment);
        return assert_passes(child.env("UNISONO_NVRTC", real).spawn().unwrap());
    }
    let nccl = Library::Nccl.load(None).unwrap();
    assert!(nccl.description().starts_with("NCCL 2."), "{}", nccl.description());
}

#[test]
fn the_real_libcudart_has_all_that_its_look_alikes_need() {
    let Some(real) = wheel_file("cu13/lib/libcudart.so.13") else { return };
    // It must not meet the stand-in for the driver.
    if role().is_none() {
        return assert_passes(child("alone").spawn().unwrap());
    }
    match Platform::Cudart.open(0, Some(&real)) {
        Ok(device) => assert_ne!(device.allocate_pinned(1).unwrap().address, 0),
        without_a_gpu => assert_says(without_a_gpu, Device, &["cudaGetDeviceCount failed"]),
    }
}
