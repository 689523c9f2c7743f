//! JSON values that know their path, so that every refusal can name it.

use std::fmt::Display;

use serde_json::Value;
use unisono_toml::{advice, nearly_same};
use unisono_types::{Error, Result};

#[derive(Clone)]
pub(super) struct Entry<'a> {
    file: &'a str,
    path: String,
    value: &'a Value,
}

impl<'a> Entry<'a> {
    pub(super) fn root(file: &'a str, value: &'a Value) -> Self {
        Self { file, path: String::new(), value }
    }

    /// The file and the path.
    pub(super) fn place(&self) -> String {
        match self.path.as_str() {
            "" => self.file.into(),
            path => format!("{}, `{path}`", self.file),
        }
    }

    pub(super) fn refuse(&self, cause: impl Display) -> Error {
        Error::invalid_argument(format!("{}: {cause}", self.place()))
    }

    pub(super) fn expected(&self, what: impl Display) -> Error {
        self.refuse(format_args!("it must be {what}, not {:.40}", self.value.to_string()))
    }

    pub(super) fn keys(&self) -> Result<Vec<&'a str>> {
        let members = self.value.as_object().ok_or_else(|| self.expected("an object"))?;
        Ok(members.keys().map(String::as_str).collect())
    }

    /// `None` if it is absent or null.
    pub(super) fn optional(&self, key: &str) -> Result<Option<Self>> {
        let members = self.value.as_object().ok_or_else(|| self.expected("an object"))?;
        let value = members.get(key).filter(|value| !value.is_null());
        Ok(value.map(|value| Self { file: self.file, path: self.path_of(key), value }))
    }

    pub(super) fn get(&self, key: &str) -> Result<Self> {
        self.optional(key)?.ok_or_else(|| {
            let others = self.keys().unwrap_or_default();
            let guess = nearly_same(key, others).filter(|&it| it != key);
            let guess = guess.map(|it| format!("; is `{}` meant to be that?", it.escape_debug()));
            self.refuse(format_args!("`{key}` is missing{}", guess.unwrap_or_default()))
        })
    }

    pub(super) fn items(&self) -> Result<Vec<Self>> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list"))?;
        let path = |index| format!("{}[{index}]", self.path);
        let item = |(index, value)| Self { file: self.file, path: path(index), value };
        Ok(items.iter().enumerate().map(item).collect())
    }

    pub(super) fn text(&self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    pub(super) fn flag(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub(super) fn number(&self) -> Result<f64> {
        self.value.as_f64().ok_or_else(|| self.expected("a number"))
    }

    /// Scripts that divide write `8.0`, so that is whole too.
    pub(super) fn whole(&self) -> Result<usize> {
        let number = self.value.as_f64().filter(|it| it.fract() == 0.0 && (0.0..9e15).contains(it));
        number.map(|it| it as usize).ok_or_else(|| self.expected("a whole number of 0 or more"))
    }

    /// Which of the `known` names it is.
    pub(super) fn choice<'k>(&self, known: &[&'k str]) -> Result<&'k str> {
        let name = self.text()?;
        known.iter().copied().find(|&it| it == name).ok_or_else(|| {
            self.refuse(format_args!(
                "`{:.40}` is unknown; {}",
                name.escape_debug().to_string(),
                advice(name, known).escape_debug()
            ))
        })
    }

    /// A sentence on each key that is not `known`. SyCCL ignores those, so they are no error.
    pub(super) fn strays(&self, known: &[&str]) -> Result<Vec<String>> {
        let strays = self.keys()?.into_iter().filter(|key| !known.contains(key));
        let note = |key| match nearly_same(key, known.iter().copied()) {
            Some(meant) => {
                format!("`{}` has no effect; did you mean `{meant}`?", self.path_of(key))
            }
            None => format!("`{}` has no effect.", self.path_of(key)),
        };
        Ok(strays.map(note).collect())
    }

    fn path_of(&self, key: &str) -> String {
        let dot = if self.path.is_empty() { "" } else { "." };
        format!("{}{dot}{}", self.path, key.escape_debug())
    }
}
