//! The `config` table of a policy, as a codec reads it.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use unisono_compute::Simd;
use unisono_types::{Error, Result};

/// What a key is set to.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// `true` or `false`.
    Flag(bool),
    /// A whole number.
    Integer(i64),
    /// Any other number.
    Number(f64),
    /// A string.
    Text(String),
}

/// The keys that a codec was configured with. One that the codec does not ask for is an error.
#[derive(Debug)]
pub struct Parameters {
    pub(crate) given: Vec<(String, Value)>,
    /// Each key that was asked for, with the value that it got.
    pub(crate) resolved: Vec<(String, Value)>,
    /// Those of them that are not at their defaults.
    pub(crate) changed: Vec<(String, Value)>,
    /// The key that the latest error is about.
    pub(crate) culprit: Option<String>,
    pub(crate) remarks: Vec<(String, String)>,
    /// `None` asks a built-in codec for its plain reference.
    pub(crate) simd: Option<Simd>,
}

impl Parameters {
    /// Reads `true` or `false`.
    pub fn flag(&mut self, key: &str, default: bool) -> Result<bool> {
        let read = |value: &Value| if let Value::Flag(flag) = *value { Some(flag) } else { None };
        self.read(key, Value::Flag(default), read, Value::Flag, "true or false")
    }

    /// Reads a whole number.
    pub fn integer(&mut self, key: &str, range: RangeInclusive<i64>, default: i64) -> Result<i64> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        let read = |value: &Value| match *value {
            Value::Integer(integer) if range.contains(&integer) => Some(integer),
            _ => None,
        };
        self.read(key, Value::Integer(default), read, Value::Integer, expected)
    }

    /// Reads a number, which may be written as a whole one.
    pub fn number(&mut self, key: &str, range: RangeInclusive<f64>, default: f64) -> Result<f64> {
        let expected = format!("a number from {:?} to {:?}", range.start(), range.end());
        let read = |value: &Value| match *value {
            Value::Integer(integer) => Some(integer as f64).filter(|it| range.contains(it)),
            Value::Number(number) => Some(number).filter(|it| range.contains(it)),
            _ => None,
        };
        self.read(key, Value::Number(default), read, Value::Number, expected)
    }

    /// Reads one of `choices`, in any case, and returns its index. The first is the default.
    /// A choice such as `"4"` may also be written as a number.
    pub fn choice(&mut self, key: &str, choices: &[&str]) -> Result<usize> {
        let spelt = |index: usize| match choices.get(index).copied().unwrap_or_default() {
            digits if digits.parse::<i64>().is_ok() => Value::Integer(digits.parse().unwrap_or(0)),
            text => Value::Text(text.into()),
        };
        let read = |value: &Value| {
            let text = if let Value::Text(text) = value { text.clone() } else { value.to_string() };
            choices.iter().position(|choice| choice.eq_ignore_ascii_case(text.trim()))
        };
        self.read(key, spelt(0), read, spelt, format_args!("one of {}", choices.join(", ")))
    }

    /// Reads a string.
    pub fn text(&mut self, key: &str, default: &str) -> Result<String> {
        let read =
            |value: &Value| if let Value::Text(it) = value { Some(it.clone()) } else { None };
        self.read(key, Value::Text(default.into()), read, Value::Text, "a string")
    }

    /// An error that points at the line of `key`, and reads "`key` " and then `problem`.
    pub fn refuse(&mut self, key: &str, problem: impl Display) -> Error {
        self.culprit = Some(key.into());
        Error::invalid_argument(format!("`{key}` {problem}"))
    }

    /// Tells the user something about `key` that is no error, such as that it has no effect.
    pub fn remark(&mut self, key: &str, remark: impl Display) {
        self.remarks.push((key.into(), format!("`{key}` {remark}")));
    }

    fn read<T: Clone>(
        &mut self,
        key: &str,
        default: Value,
        read: impl Fn(&Value) -> Option<T>,
        spell: impl Fn(T) -> Value,
        expected: impl Display,
    ) -> Result<T> {
        let given = self.given.iter().find(|(name, _)| name == key);
        let value = given.map_or(&default, |(_, value)| value).clone();
        let Some(read) = read(&value) else {
            return Err(self.refuse(key, format_args!("is {value}, but must be {expected}")));
        };
        let value = spell(read.clone());
        if value != default {
            self.changed.push((key.into(), value.clone()));
        }
        self.resolved.push((key.into(), value));
        Ok(read)
    }
}

/// As in TOML.
impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => flag.fmt(f),
            Self::Integer(integer) => integer.fmt(f),
            Self::Number(number) => write!(f, "{number:?}"),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}
