//! Where NVRTC may be installed.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use unisono_types::{Error, Result};

use super::nvrtc::Compiler;
use crate::driver_version;

const MAJOR_VERSIONS: [u32; 2] = [13, 12];
const ADVICE: &str = "Install it with `pip install nvidia-cuda-nvrtc` (for a CUDA 13 driver) or \
    `pip install nvidia-cuda-nvrtc-cu12` (CUDA 12), or set UNISONO_NVRTC to the library or its folder";

/// The first NVRTC whose code the driver can run, or failing that the first of all.
pub(super) fn find() -> Result<Compiler> {
    let newest = driver_version().map_or(u32::MAX, |(major, _)| major);
    let (runnable, too_new): (Vec<_>, Vec<_>) =
        MAJOR_VERSIONS.iter().partition(|&&major| major <= newest);
    let mut search = Search::default();

    if let Some(path) = path_variable("UNISONO_NVRTC") {
        let found = if path.is_dir() {
            search.folders(std::slice::from_ref(&path), &[runnable, too_new].concat())
        } else {
            search.file(&path)
        };
        return found
            .ok_or_else(|| search.error(&format!("UNISONO_NVRTC, which is {}", path.display())));
    }

    let usual = usual_folders();
    // Starting Python is slow, so that comes last.
    let python = LazyCell::new(python_folders);
    [runnable, too_new]
        .iter()
        .filter(|majors| !majors.is_empty())
        .find_map(|majors| {
            search.folders(&usual, majors).or_else(|| search.folders(&python, majors))
        })
        .ok_or_else(|| {
            search.error(
                "the loader's path, $CUDA_HOME, $CUDA_PATH, /usr/local/cuda, and the packages of \
                 $VIRTUAL_ENV, $CONDA_PREFIX and python3",
            )
        })
}

/// The value of a variable that is set and not empty.
pub(super) fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

#[derive(Default)]
struct Search {
    /// Why each file that should have loaded did not.
    rejections: String,
}

impl Search {
    fn folders(&mut self, folders: &[PathBuf], majors: &[u32]) -> Option<Compiler> {
        folders.iter().find_map(|folder| {
            majors.iter().find_map(|major| {
                let path = folder.join(format!("libnvrtc.so.{major}"));
                if folder.as_os_str().is_empty() {
                    return Compiler::open(&path).ok();
                }
                path.exists().then(|| self.file(&path))?
            })
        })
    }

    fn file(&mut self, path: &Path) -> Option<Compiler> {
        Compiler::open(path)
            .map_err(|cause| self.rejections += &format!(" Rejected: {cause}."))
            .ok()
    }

    fn error(&self, places: &str) -> Error {
        Error::unsupported(format!(
            "no usable NVRTC, which compiles the GPU kernels: looked for libnvrtc.so.13 and \
             libnvrtc.so.12 in {places}.{} {ADVICE}",
            self.rejections
        ))
    }
}

/// The first is empty, and stands for the loader's path.
fn usual_folders() -> Vec<PathBuf> {
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(path_variable);
    let toolkits = toolkits.chain(["/usr/local/cuda".into()]);
    let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(path_variable);
    std::iter::once(PathBuf::new())
        .chain(toolkits.flat_map(|root| [root.join("lib64"), root.join("lib")]))
        .chain(environments.flat_map(|prefix| environment_folders(&prefix)))
        .collect()
}

/// The wheels of a Python environment, and its `lib`, where conda's own package goes.
fn environment_folders(prefix: &Path) -> Vec<PathBuf> {
    let lib = prefix.join("lib");
    let entries = std::fs::read_dir(&lib).into_iter().flatten().flatten();
    let pythons = entries.filter(|entry| entry.file_name().as_bytes().starts_with(b"python3"));
    let mut folders: Vec<_> =
        pythons.flat_map(|python| wheel_folders(&python.path().join("site-packages"))).collect();
    folders.push(lib);
    folders
}

/// Asks the interpreter, since `python3` on the path is often a shim far from its packages.
fn python_folders() -> Vec<PathBuf> {
    // `-I` keeps modules in the working directory from being imported.
    let script =
        "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')";
    let output = Command::new("python3").args(["-I", "-c", script]).output();
    let lines = output.map(|output| output.stdout).unwrap_or_default();
    let packages =
        lines.split(|&byte| byte == b'\n').map(|line| Path::new(OsStr::from_bytes(line)));
    packages.filter(|path| path.is_absolute()).flat_map(wheel_folders).collect()
}

fn wheel_folders(site_packages: &Path) -> [PathBuf; 2] {
    ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"].map(|folder| site_packages.join(folder))
}
