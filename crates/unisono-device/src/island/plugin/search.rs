//! Where a plugin's file may be.

use std::path::{Path, PathBuf};

use unisono_types::{Error, Result};

use crate::Library;

/// The setting that holds the library's path.
pub(super) fn setting(library: Library) -> String {
    format!("UNISONO_{}_PATH", library.name().to_uppercase())
}

/// Opens `path`, which may be the folder of one of our own plugins, or else searches.
pub(super) fn open(
    library: Library,
    path: Option<&Path>,
) -> Result<(libloading::Library, PathBuf)> {
    let setting = setting(library);
    let name = PathBuf::from(format!("libunisono_island_{library}.so"));
    let files = match path {
        Some(path) => {
            // A bare name would send the loader searching.
            let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
            vec![if path.is_dir() && library != Library::Plugin { path.join(name) } else { path }]
        }
        None if library == Library::Plugin => {
            let message = format!("the island library `plugin` needs a file: set {setting} to it");
            return Err(Error::invalid_argument(message));
        }
        None => {
            let ours = file_at(open as *const ()).map(|ours| ours.with_file_name(&name));
            std::iter::once(name).chain(ours).collect()
        }
    };
    let mut causes = Vec::new();
    for file in files {
        // SAFETY: whoever installs or names a plugin vouches for its initialisers.
        match unsafe { libloading::Library::new(&file) } {
            Ok(opened) => return Ok((opened, file)),
            Err(cause) => {
                // The loader names only the file that is missing, which may be a dependency.
                let (file, cause) = (file.display(), cause.to_string());
                let cause = cause.strip_prefix(&format!("{file}: ")).unwrap_or(&cause);
                causes.push(format!("{file} ({cause})"));
            }
        }
    }
    let advice = match library {
        Library::Plugin => format!("Set {setting} to a plugin's file"),
        _ => format!("Build it with scripts/build-plugins, and set {setting} to it or its folder"),
    };
    let causes = causes.join(" or ");
    Err(Error::unsupported(format!("cannot load the island plugin {causes}. {advice}")))
}

/// The program or library that holds this address. `dladdr` would give a program's `argv[0]`.
pub(super) fn file_at(address: *const ()) -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|bound| usize::from_str_radix(bound, 16).ok());
        let file = &line[line.find('/')?..];
        (start?..end?).contains(&address.addr()).then(|| file.into())
    })
}
