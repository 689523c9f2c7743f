//! A process's variables, with errors that name them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use crate::UniqueId;
use unisono_types::{Error, Result};

use super::ID;

/// An empty variable counts as unset.
pub(super) struct Environment(HashMap<OsString, OsString>);

impl Environment {
    pub(super) fn current() -> Self {
        Self(std::env::vars_os().collect())
    }

    /// Reads `NAME=value` entries with `separator` between them.
    pub(super) fn parse(entries: &[u8], separator: u8) -> Self {
        let pairs = entries.split(|&byte| byte == separator).filter_map(|entry| {
            let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
            Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
        });
        Self(pairs.collect())
    }

    pub(super) fn raw(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.raw(name).is_some()
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        self.raw(name).map(|value| value.to_string_lossy().trim().to_owned())
    }

    pub(super) fn required_text(&self, name: &str) -> Result<String> {
        self.text(name).ok_or_else(|| missing(name))
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            text.parse().map_err(|_| malformed(name, &text, "a whole number from 0 up"))
        };
        self.text(name).map(parse).transpose()
    }

    pub(super) fn required_number<T: FromStr>(&self, name: &str) -> Result<T> {
        self.number(name)?.ok_or_else(|| missing(name))
    }

    pub(super) fn id(&self) -> Result<Option<UniqueId>> {
        self.text(ID).map(|text| text.parse().map_err(about(ID))).transpose()
    }

    /// Those of `names` that are set, with their values, as one text.
    pub(super) fn describe(&self, names: &[&str]) -> String {
        names.iter().filter_map(|name| Some(format!("{name}={:?} ", self.text(name)?))).collect()
    }
}

fn missing(name: &str) -> Error {
    Error::invalid_argument(format!("{name} is not set"))
}

pub(super) fn malformed(name: &str, value: &str, expected: &str) -> Error {
    Error::invalid_argument(format!("{name} is `{value}`, which is not {expected}"))
}

/// Says where an error came from.
pub(super) fn about(subject: impl Display) -> impl FnOnce(Error) -> Error {
    move |cause| cause.about(subject)
}
