//! Loads a plugin, once for the whole process.

use std::ffi::c_int;
use std::io;
use std::sync::{Arc, Mutex};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use serde::{Deserialize, Serialize};
use unisono_observe::log;
use unisono_types::{Error, Result};

use super::abi::{Abi, Table, VERSIONS, text};
use crate::net::Speeds;
use crate::port::Nics;
use crate::{PerProcess, lock};

pub(crate) struct Plugin {
    pub(super) abi: Abi,
    /// The number, name and Mbit/s of those that take host memory.
    pub(super) devices: Vec<(c_int, String, u64)>,
    name: String,
}

// SAFETY: NCCL too calls a plugin from several threads, though one at a time for each connection.
unsafe impl Send for Plugin {}
// SAFETY: as for `Send`.
unsafe impl Sync for Plugin {}

/// What peers need to know of one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) name: String,
    pub(crate) megabits: Vec<u64>,
}

impl Plugin {
    /// `choice` is a file, or what follows `libnccl-net-` in the name of one.
    pub(crate) fn load(choice: &str) -> Result<Arc<Self>> {
        static LOADED: PerProcess<Mutex<Vec<Arc<Plugin>>>> = PerProcess::new();
        let is_file = choice.contains('/') || choice.contains(".so");
        let file = if is_file { choice.into() } else { format!("libnccl-net-{choice}.so") };
        let mut loaded = lock(LOADED.get());
        if let Some(known) = loaded.iter().find(|plugin| plugin.abi.file == file) {
            return Ok(known.clone());
        }
        // SAFETY: the user vouches for the library.
        let plugin = unsafe { Self::open(file) }.map(Arc::new);
        let action = format!("use UNISONO_NET_PLUGIN={choice}");
        plugin.map_err(|cause| Error::system(action, cause)).inspect(|it| loaded.push(it.clone()))
    }

    /// # Safety
    /// Its symbols must be what their names say.
    unsafe fn open(file: String) -> io::Result<Self> {
        // SAFETY: the caller's contract. The library is never unloaded, since it may have threads.
        unsafe {
            let library = Library::open(Some(&file), RTLD_NOW | RTLD_LOCAL);
            let library = Box::leak(Box::new(library.map_err(io::Error::other)?));
            let find = |version: u32| {
                let symbol =
                    library.get::<*const Table>(format!("ncclNetPlugin_v{version}").as_bytes());
                Some((version, symbol.ok()?.as_ref()?))
            };
            let Some((version, table)) = VERSIONS.rev().find_map(find) else {
                let (first, last) = VERSIONS.into_inner();
                return Err(io::Error::other(match (1..100).rev().find_map(find) {
                    Some((it, _)) => format!(
                        "{file} is a plugin of version {it}, and only {first} to {last} are supported"
                    ),
                    None => format!(
                        "{file} is no network plugin: it has no ncclNetPlugin_v{first} to _v{last}"
                    ),
                }));
            };
            let mut abi = Abi { table, version, file, context: std::ptr::null_mut() };
            abi.init()?;
            let mut devices = Vec::new();
            for number in 0..abi.devices()? {
                devices.extend(abi.describe(number)?.map(|(name, speed)| (number, name, speed)));
            }
            devices.truncate(Nics::MOST);
            let (name, file) = (text(table.name), &abi.file);
            if devices.is_empty() {
                return Err(io::Error::other(format!("{file} has no device for host memory")));
            }
            log!(Net, Info, "loaded the plugin {name} of version {version}, with {devices:?}");
            Ok(Self { abi, devices, name })
        }
    }

    pub(crate) fn device_name(&self, place: usize) -> &str {
        &self.devices[place].1
    }

    pub(crate) fn links(&self, speeds: &Speeds) -> Vec<(String, u64)> {
        self.devices.iter().map(|(_, name, it)| (name.clone(), speeds.settle(name, *it))).collect()
    }

    pub(crate) fn summary(&self, speeds: &Speeds) -> Summary {
        let megabits = self.links(speeds).into_iter().map(|link| link.1).collect();
        Summary { name: self.name.clone(), megabits }
    }
}
