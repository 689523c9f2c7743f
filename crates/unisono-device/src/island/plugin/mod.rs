use std::path::Path;
use std::sync::Arc;

use unisono_types::{Error, Result};

use super::{IslandLibrary, Library};

pub(super) fn load(library: Library, _: Option<&Path>) -> Result<Arc<dyn IslandLibrary>> {
    Err(Error::unsupported(format!("{library} is not supported")))
}
