//! Tables, and the keys that they may and must have.

use std::fmt::Display;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};
use unisono_types::{Error, Result, check_version};

use crate::{Field, Source, advice};

/// A table. One that the file lacks is empty, and lies where its parent does.
#[derive(Clone)]
pub struct Table<'a> {
    source: &'a Source,
    entries: Option<&'a DeTable<'a>>,
    offset: usize,
    /// Dotted, and empty for the whole file or an item of a list.
    pub name: String,
    /// What an item of a list is, such as "a link".
    noun: Option<&'static str>,
}

impl<'a> Table<'a> {
    /// The whole file, whose `entries` come from [`Source::parse`]. Its `version` is checked first,
    /// because one after the `newest` may have keys that this release does not know.
    pub fn top(source: &'a Source, entries: &'a DeTable<'a>, newest: usize) -> Result<Self> {
        let top =
            Self { source, entries: Some(entries), offset: 0, name: String::new(), noun: None };
        top.read("version", |field| {
            let version = field.whole_number(1..=usize::MAX)?;
            check_version(version as u64, newest as u64).map_err(|cause| field.refuse(cause))
        })?;
        Ok(top)
    }

    /// An item of a list, which messages call by its `noun`.
    pub fn item(field: Field<'a>, noun: &'static str) -> Result<Self> {
        let entries = field.value().as_table().ok_or_else(|| field.expected("tables in braces"))?;
        let (source, offset) = (field.source, field.offset());
        Ok(Self { source, entries: Some(entries), offset, name: String::new(), noun: Some(noun) })
    }

    /// Whether the file has it.
    pub fn exists(&self) -> bool {
        self.entries.is_some()
    }

    /// In the file's order.
    pub fn fields(&self) -> Vec<Field<'a>> {
        let entries = self.entries.into_iter().flatten();
        let mut fields: Vec<_> = entries.map(|entry| self.field(entry)).collect();
        fields.sort_by_key(|field| field.offset());
        fields
    }

    /// The value under `key`, if there is one.
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.entries?.get_key_value(key).map(|entry| self.field(entry))
    }

    /// The value under `key`, which must be there.
    pub fn required(&self, key: &str) -> Result<Field<'a>> {
        let noun = self.noun.unwrap_or("the file");
        self.get(key).ok_or_else(|| self.refuse(format_args!("{noun} needs `{key}`")))
    }

    /// What `read` makes of the value under `key`, if there is one.
    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(Field<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The table under `key`.
    pub fn table(&self, key: &str) -> Result<Self> {
        let field = self.get(key);
        let entries = field.map(|it| it.value().as_table().ok_or_else(|| it.expected("a table")));
        Ok(Self {
            source: self.source,
            entries: entries.transpose()?,
            offset: field.map_or(self.offset, Field::offset),
            name: if self.name.is_empty() { key.into() } else { format!("{}.{key}", self.name) },
            noun: None,
        })
    }

    /// Refuses the first key that is none of `keys`.
    pub fn allow_only(self, keys: &[&str]) -> Result<Self> {
        let Some(unknown) = self.fields().into_iter().find(|it| !keys.contains(&it.key)) else {
            return Ok(self);
        };
        let place = match (self.noun, self.name.as_str()) {
            (Some(noun), _) => format!("in {noun}"),
            (None, "") => "at the top of the file".into(),
            (None, name) => format!("in [{name}]"),
        };
        let (key, advice) = (unknown.key, advice(unknown.key, keys));
        Err(unknown.refuse(format_args!("unknown key `{key}` {place}; {advice}")))
    }

    /// An error about its first line.
    pub fn refuse(&self, cause: impl Display) -> Error {
        self.source.refuse(self.offset, cause)
    }

    /// Adds to the source's [remarks](Source::remarks).
    pub fn remark(&self, remark: impl Display) {
        self.source.remark(self.offset, remark);
    }

    fn field(
        &self,
        (key, value): (&'a Spanned<DeString<'a>>, &'a Spanned<DeValue<'a>>),
    ) -> Field<'a> {
        Field { source: self.source, key: key.get_ref(), value }
    }
}
