//! The settings for islands, their libraries, and other vendors' devices.

use std::collections::HashMap;
use std::path::PathBuf;

use unisono_device::{Library, Platform};
use unisono_types::{Error, Result};

use super::{Setter, any_text, or_auto};

/// Each rank's goes to all others when they join.
const LONGEST_NAME: usize = 100;

#[derive(Clone, Default)]
pub(crate) struct IslandSettings {
    pub(crate) name: String,
    /// `None` is `auto`, and `Some(None)` is Unisono itself.
    pub(crate) library: Option<Option<Library>>,
    pub(crate) library_paths: HashMap<Library, PathBuf>,
    /// With no number, the launcher's local rank picks the device.
    pub(crate) accelerator: Option<(Platform, Option<usize>)>,
    pub(crate) runtime_path: Option<PathBuf>,
}

macro_rules! path_of {
    ($library:ident) => {
        |it, text| Ok(it.islands.set_path(Library::$library, text))
    };
}

pub(super) const SETTERS: &[(&str, Setter)] = &[
    ("island", |it, text| parse_name(text).map(|value| it.islands.name = value)),
    ("island-library", |it, text| {
        or_auto(text, |text| or_none(text, str::parse)).map(|value| it.islands.library = value)
    }),
    ("accelerator", |it, text| {
        or_none(text, parse_accelerator).map(|value| it.islands.accelerator = value)
    }),
    ("runtime-path", |it, text| any_text(text).map(|value| it.islands.runtime_path = value)),
    ("nccl-path", path_of!(Nccl)),
    ("rccl-path", path_of!(Rccl)),
    ("ixccl-path", path_of!(Ixccl)),
    ("duccl-path", path_of!(Duccl)),
    ("mccl-path", path_of!(Mccl)),
    ("musaccl-path", path_of!(Musaccl)),
    ("cncl-path", path_of!(Cncl)),
    ("hccl-path", path_of!(Hccl)),
    ("xccl-path", path_of!(Xccl)),
    ("mpi-path", path_of!(Mpi)),
    ("gloo-path", path_of!(Gloo)),
    ("plugin-path", path_of!(Plugin)),
];

impl IslandSettings {
    fn set_path(&mut self, library: Library, text: &str) {
        match text {
            "" => self.library_paths.remove(&library),
            _ => self.library_paths.insert(library, text.into()),
        };
    }
}

fn or_none<T>(text: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    parse(text).map(Some).map_err(|cause| Error::invalid_argument(format!("{cause}, or none")))
}

fn parse_name(text: &str) -> Result<String> {
    let too_long = || Error::invalid_argument(format!("a name has at most {LONGEST_NAME} bytes"));
    (text.len() <= LONGEST_NAME).then(|| text.into()).ok_or_else(too_long)
}

fn parse_accelerator(text: &str) -> Result<(Platform, Option<usize>)> {
    let Some((platform, number)) = text.split_once(':') else { return Ok((text.parse()?, None)) };
    let number = number.trim().parse().map_err(|_| {
        Error::invalid_argument(format!(
            "`{text}` should end in a device's number, as `hip:1` does"
        ))
    })?;
    Ok((platform.parse()?, Some(number)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn every_library_has_a_path_of_its_own() {
        let mut settings = Settings::default();
        for library in Library::ALL {
            settings.set(&format!("{library}_path"), library.name()).unwrap();
        }
        for library in Library::ALL {
            assert_eq!(settings.islands.library_paths[library], PathBuf::from(library.name()));
        }
    }
}
