//! TOML values that know their line and their dotted name.

use std::fmt::Display;
use std::ops::RangeInclusive;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use unisono_codec::Value;
use unisono_types::{Error, Result};

use super::source::Source;

/// A table. One that the file lacks is empty, and lies where its parent does.
#[derive(Clone)]
pub(super) struct Table<'a> {
    source: &'a Source,
    entries: Option<&'a DeTable<'a>>,
    offset: usize,
    /// Dotted, and empty for the whole file.
    pub(super) name: String,
}

impl<'a> Table<'a> {
    pub(super) fn top(source: &'a Source, entries: &'a DeTable<'a>) -> Self {
        Self { source, entries: Some(entries), offset: 0, name: String::new() }
    }

    pub(super) fn exists(&self) -> bool {
        self.entries.is_some()
    }

    /// In the file's order.
    pub(super) fn fields(&self) -> Vec<Field<'a>> {
        let entries = self.entries.into_iter().flatten();
        let field = |(key, value): (&'a Spanned<_>, _)| Field {
            source: self.source,
            key: AsRef::as_ref(key.get_ref()),
            value,
        };
        let mut fields: Vec<_> = entries.map(field).collect();
        fields.sort_by_key(|field| field.offset());
        fields
    }

    pub(super) fn get(&self, key: &str) -> Option<Field<'a>> {
        self.fields().into_iter().find(|field| field.key == key)
    }

    /// What `read` makes of the value under `key`, if there is one.
    pub(super) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(Field<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(super) fn table(&self, key: &str) -> Result<Self> {
        let field = self.get(key);
        let entries = field.map(|it| it.value().as_table().ok_or_else(|| it.expected("a table")));
        Ok(Self {
            source: self.source,
            entries: entries.transpose()?,
            offset: field.map_or(self.offset, Field::offset),
            name: if self.name.is_empty() { key.into() } else { format!("{}.{key}", self.name) },
        })
    }

    pub(super) fn allow_only(self, keys: &[&str]) -> Result<Self> {
        let Some(unknown) = self.fields().into_iter().find(|it| !keys.contains(&it.key)) else {
            return Ok(self);
        };
        let place = match self.name.as_str() {
            "" => "at the top of the file".into(),
            name => format!("in [{name}]"),
        };
        let (key, advice) = (unknown.key, advice(unknown.key, keys));
        Err(unknown.refuse(format_args!("unknown key `{key}` {place}; {advice}")))
    }

    pub(super) fn refuse(&self, cause: impl Display) -> Error {
        self.source.refuse(self.offset, cause)
    }

    pub(super) fn remark(&self, remark: impl Display) {
        self.source.remark(self.offset, remark);
    }
}

/// The value of a key, or one item of it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    source: &'a Source,
    pub(super) key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Field<'a> {
    pub(super) fn flag(self) -> Result<bool> {
        self.value().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub(super) fn text(self) -> Result<&'a str> {
        self.value().as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    pub(super) fn list(self) -> Result<Vec<Self>> {
        let items = self.value().as_array().ok_or_else(|| self.expected("a list in brackets"))?;
        Ok(items.iter().map(|value| Self { value, ..self }).collect())
    }

    pub(super) fn whole_number(self, range: RangeInclusive<usize>) -> Result<usize> {
        let number = self.integer().and_then(|integer| usize::try_from(integer).ok());
        number.filter(|it| range.contains(it)).ok_or_else(|| match range.into_inner() {
            (least, usize::MAX) => self.expected(format_args!("a whole number from {least} up")),
            (least, most) => self.expected(format_args!("a whole number from {least} to {most}")),
        })
    }

    pub(super) fn bytes(self) -> Result<usize> {
        let bytes = self.whole_number(0..=usize::MAX);
        bytes.map_err(|_| self.expected("a whole number of bytes, without quotes or unit"))
    }

    /// One of `choices`, by its `name` in any case.
    pub(super) fn choice<T: Copy>(self, choices: &[T], name: fn(T) -> &'static str) -> Result<T> {
        let text = self.value().as_str().unwrap_or_default().trim();
        choices.iter().copied().find(|&it| name(it).eq_ignore_ascii_case(text)).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&it| format!("{:?}", name(it))).collect();
            self.expected(format_args!("one of {}", names.join(", ")))
        })
    }

    /// As a codec's parameter.
    pub(super) fn scalar(self) -> Result<Value> {
        let value = match self.value() {
            DeValue::Boolean(flag) => Some(Value::Flag(*flag)),
            DeValue::String(text) => Some(Value::Text(text.to_string())),
            DeValue::Float(float) => float.as_str().parse().ok().map(Value::Number),
            _ => self.integer().map(Value::Integer),
        };
        value.ok_or_else(|| self.expected("a 64-bit number, text in quotes, true or false"))
    }

    pub(super) fn expected(self, what: impl Display) -> Error {
        let found = match self.value() {
            DeValue::Table(_) => "a table".into(),
            DeValue::Array(_) => "a list".into(),
            _ => self.source.excerpt(self.value.span()),
        };
        self.refuse(format_args!("`{}` takes {what}, not {found}", self.key))
    }

    pub(super) fn refuse(self, cause: impl Display) -> Error {
        self.source.refuse(self.offset(), cause)
    }

    pub(super) fn remark(self, remark: impl Display) {
        self.source.remark(self.offset(), remark);
    }

    fn integer(self) -> Option<i64> {
        let integer = self.value().as_integer()?;
        i64::from_str_radix(integer.as_str(), integer.radix()).ok()
    }

    fn value(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    fn offset(self) -> usize {
        self.value.span().start
    }
}

/// What to write instead of `name`: the likeliest of `known`, and then all of them.
pub(super) fn advice(name: &str, known: &[&str]) -> String {
    let name = name.to_lowercase();
    let scored = known.iter().map(|it| (strsim::jaro_winkler(&name, &it.to_lowercase()), it));
    let nearest = scored.filter(|&(score, _)| score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((_, nearest)) => format!("did you mean `{nearest}`? Choose from {}", known.join(", ")),
        None => format!("choose from {}", known.join(", ")),
    }
}
