//! Values that know their key and their line.

use std::fmt::Display;
use std::ops::RangeInclusive;

use toml::Spanned;
use toml::de::DeValue;
use unisono_types::{Error, Result};

use crate::Source;

/// The value of a key, or one item of it.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub(crate) source: &'a Source,
    /// Its key, or that of its list.
    pub key: &'a str,
    pub(crate) value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Field<'a> {
    /// `true` or `false`.
    pub fn flag(self) -> Result<bool> {
        self.value().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    /// A string.
    pub fn text(self) -> Result<&'a str> {
        self.value().as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    /// The items of a list.
    pub fn list(self) -> Result<Vec<Self>> {
        let items = self.value().as_array().ok_or_else(|| self.expected("a list in brackets"))?;
        Ok(items.iter().map(|value| Self { value, ..self }).collect())
    }

    /// A whole number within `range`.
    pub fn whole_number(self, range: RangeInclusive<usize>) -> Result<usize> {
        let number = self.integer().and_then(|integer| usize::try_from(integer).ok());
        if self.value().is_str() {
            return Err(self.expected("a whole number without quotes"));
        }
        number.filter(|it| range.contains(it)).ok_or_else(|| match range.into_inner() {
            (least, usize::MAX) => self.expected(format_args!("a whole number from {least} up")),
            (least, most) => self.expected(format_args!("a whole number from {least} to {most}")),
        })
    }

    /// A size.
    pub fn bytes(self) -> Result<usize> {
        let bytes = self.whole_number(0..=usize::MAX);
        bytes.map_err(|_| self.expected("a whole number of bytes, without quotes or unit"))
    }

    /// One of `choices`, by its `name` in any case.
    pub fn choice<T: Copy>(self, choices: &[T], name: fn(T) -> &'static str) -> Result<T> {
        let text = self.value().as_str().unwrap_or_default().trim();
        choices.iter().copied().find(|&it| name(it).eq_ignore_ascii_case(text)).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&it| format!("{:?}", name(it))).collect();
            self.expected(format_args!("one of {}", names.join(", ")))
        })
    }

    /// Any number, also a whole one.
    pub fn number(self) -> Result<f64> {
        let number = match self.value() {
            DeValue::Float(float) => float.as_str().parse().ok(),
            _ => self.integer().map(|integer| integer as f64),
        };
        number.ok_or_else(|| self.expected("a number without quotes or unit"))
    }

    /// An error that says `what` its key takes instead.
    pub fn expected(self, what: impl Display) -> Error {
        let found = match self.value() {
            DeValue::Table(_) => "a table".into(),
            DeValue::Array(_) => "a list".into(),
            _ => self.source.excerpt(self.value.span()),
        };
        self.refuse(format_args!("`{}` takes {what}, not {found}", self.key))
    }

    /// An error about its line.
    pub fn refuse(self, cause: impl Display) -> Error {
        self.source.refuse(self.offset(), cause)
    }

    /// Adds to the source's [remarks](Source::remarks).
    pub fn remark(self, remark: impl Display) {
        self.source.remark(self.offset(), remark);
    }

    /// The whole number that it is, if that fits.
    pub fn integer(self) -> Option<i64> {
        let integer = self.value().as_integer()?;
        i64::from_str_radix(integer.as_str(), integer.radix()).ok()
    }

    /// As it was parsed.
    pub fn value(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub(crate) fn offset(self) -> usize {
        self.value.span().start
    }
}
