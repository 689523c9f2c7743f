//! TOML values that know their place, so that every refusal can name a line.

use std::fmt::Display;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use unisono_types::{Error, Result};

/// A file's name and text.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) file: &'a str,
    pub(super) text: &'a str,
}

impl<'a> Source<'a> {
    pub(super) fn parse(self) -> Result<DeTable<'a>> {
        DeTable::parse(self.text).map(Spanned::into_inner).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let cause = format!("this is not valid TOML: {}", error.message());
            match self.excerpt(span.clone()).as_str() {
                // Text pasted from a web page has these, and nobody can see them.
                excerpt if excerpt.contains('\u{a0}') => {
                    self.refuse(span.start, "TOML does not allow a no-break space here; retype it")
                }
                "" => self.refuse(span.start, cause),
                excerpt => self.refuse(span.start, format_args!("{cause}, at `{excerpt}`")),
            }
        })
    }

    /// An error about the line that holds the byte at `offset`.
    pub(super) fn refuse(self, offset: usize, cause: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Error::invalid_argument(format!("{}, line {line}: {cause}", self.file))
    }

    fn excerpt(self, span: Range<usize>) -> String {
        let text = self.text.get(span).unwrap_or_default();
        text.chars().take_while(|c| !c.is_control()).take(40).collect()
    }
}

/// A table: the whole file, a link or a node.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub(super) source: Source<'a>,
    pub(super) entries: &'a DeTable<'a>,
    pub(super) offset: usize,
    pub(super) noun: &'static str,
}

impl<'a> Table<'a> {
    pub(super) fn allow_only(self, keys: &[&str]) -> Result<Self> {
        let unknown = self.entries.keys().filter(|key| !keys.contains(&key.get_ref().as_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(self) };
        let (name, noun) = (key.get_ref(), self.noun);
        let cause = format!("`{name}` is not a key of {noun}; {}", advice(name, keys));
        Err(self.source.refuse(key.span().start, cause))
    }

    pub(super) fn optional(self, key: &'static str) -> Option<Field<'a>> {
        self.entries.get(key).map(|value| Field { source: self.source, key, value })
    }

    pub(super) fn required(self, key: &'static str) -> Result<Field<'a>> {
        self.optional(key).ok_or_else(|| self.refuse(format_args!("{} needs `{key}`", self.noun)))
    }

    /// The string under `key`, which is empty if there is none.
    pub(super) fn text(self, key: &'static str) -> Result<String> {
        self.optional(key).map_or(Ok(String::new()), |field| field.text())
    }

    /// The items of the list under `key`, which is empty if there is none.
    pub(super) fn list(self, key: &'static str) -> Result<Vec<Field<'a>>> {
        let Some(field) = self.optional(key) else { return Ok(Vec::new()) };
        let items = field.value().as_array().ok_or_else(|| field.expected("a list"))?;
        Ok(items.iter().map(|value| Field { value, ..field }).collect())
    }

    pub(super) fn refuse(self, cause: impl Display) -> Error {
        self.source.refuse(self.offset, cause)
    }
}

/// The value of a key, or one item of it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    source: Source<'a>,
    key: &'static str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Field<'a> {
    pub(super) fn value(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub(super) fn whole_number(self) -> Result<usize> {
        let integer = self.value().as_integer();
        integer
            .and_then(|integer| usize::from_str_radix(integer.as_str(), integer.radix()).ok())
            .ok_or_else(|| self.expected("a whole number"))
    }

    pub(super) fn number(self) -> Result<f64> {
        let number = match self.value() {
            DeValue::Float(float) => float.as_str().parse().ok(),
            DeValue::Integer(integer) => {
                i64::from_str_radix(integer.as_str(), integer.radix()).ok().map(|n| n as f64)
            }
            _ => None,
        };
        number.ok_or_else(|| self.expected("a number without quotes or unit"))
    }

    pub(super) fn flag(self) -> Result<bool> {
        self.value().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub(super) fn text(self) -> Result<String> {
        self.value().as_str().map(String::from).ok_or_else(|| self.expected("text in quotes"))
    }

    pub(super) fn table(self, noun: &'static str, keys: &[&str]) -> Result<Table<'a>> {
        let entries = self.value().as_table().ok_or_else(|| self.expected("tables in braces"))?;
        Table { source: self.source, entries, offset: self.value.span().start, noun }
            .allow_only(keys)
    }

    pub(super) fn expected(self, what: &str) -> Error {
        let found = self.source.excerpt(self.value.span());
        self.refuse(format_args!("`{}` takes {what}, not {found}", self.key))
    }

    pub(super) fn refuse(self, cause: impl Display) -> Error {
        self.source.refuse(self.value.span().start, cause)
    }
}

/// The name among `known` that `name` is probably a slip for.
pub(super) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&name, &other.to_lowercase());
    let scored = known.into_iter().map(|other| (likeness(other), other));
    scored.filter(|&(score, _)| score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// What to write instead of `name`.
pub(super) fn advice(name: &str, known: &[&str]) -> String {
    match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use one of `{}`", known.join("`, `")),
    }
}
