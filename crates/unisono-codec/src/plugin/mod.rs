//! Codecs behind the C interface of `plugins/include/unisono_codec.h`.

mod abi;
mod instance;
mod reading;

use std::path::Path;
use std::sync::Arc;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use unisono_types::plugin::{check_head, entry};
use unisono_types::{Error, Result};

use self::instance::Instance;
use crate::Factory;

/// The one symbol of COCCL's plugins, which launch CUDA kernels of their own.
const COCCL_ENTRY: &str = "cocclGetCompressorPlugin";

/// Loads the plugin in `file`, for good. The loader's search path plays no part.
pub fn load_plugin(file: &Path) -> Result<Factory> {
    let plugin = open(file).map_err(|cause| {
        Error::invalid_argument(format!("the codec plugin {} is unusable: {cause}", file.display()))
    })?;
    Ok(Arc::new(move |parameters| Ok(Box::new(Instance::create(plugin, parameters)?))))
}

fn open(file: &Path) -> Result<Plugin, String> {
    let file = file.canonicalize().map_err(|cause| cause.to_string())?;
    // SAFETY: the user has named this library. A symbol that it lacks shows now, not during a call.
    let library = unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL) };
    // Its initialisers may have started threads, so even a wrong library stays.
    let library = std::mem::ManuallyDrop::new(library.map_err(|cause| cause.to_string())?);
    // SAFETY: only our own symbol is called, and the header gives it this type.
    let symbol = |name: &str| unsafe { library.get::<abi::Entry>(name.as_bytes()) }.ok();
    match symbol(abi::ENTRY) {
        // SAFETY: a library that has this symbol keeps the header's contract.
        Some(entry) => unsafe { Plugin::read(entry()) },
        None if symbol(COCCL_ENTRY).is_some() => {
            Err("it is a plugin for COCCL; port it to unisono_codec.h".into())
        }
        None => Err(format!("it is another kind of library, since it has no `{}`", abi::ENTRY)),
    }
}

/// A plugin's table, once it has been checked.
#[derive(Clone, Copy)]
struct Plugin {
    create: abi::Create,
    encoded_len: abi::EncodedLen,
    encode: abi::Encode,
    decode: abi::Decode,
    decode_and_add: Option<abi::DecodeAndAdd>,
    error_bound: abi::ErrorBound,
    destroy: abi::Destroy,
}

impl Plugin {
    /// # Safety
    /// `table` is null, or starts with a true size and version.
    unsafe fn read(table: *const abi::Table) -> Result<Self, String> {
        if table.is_null() {
            return Err(format!("its `{}` returned null", abi::ENTRY));
        }
        // SAFETY: every version starts with these two.
        let head = unsafe { table.cast::<[u32; 2]>().read() };
        check_head::<abi::Table>(head, abi::VERSION, "unisono_codec.h")?;
        // SAFETY: it is of our version and long enough.
        let table = unsafe { &*table };
        Ok(Self {
            create: entry(table.create, "create")?,
            encoded_len: entry(table.encoded_len, "encoded_len")?,
            encode: entry(table.encode, "encode")?,
            decode: entry(table.decode, "decode")?,
            decode_and_add: table.decode_and_add,
            error_bound: entry(table.error_bound, "error_bound")?,
            destroy: entry(table.destroy, "destroy")?,
        })
    }
}
