//! The file's text, and what is said about its lines.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;

use toml::Spanned;
use toml::de::DeTable;
use unisono_types::{Error, Result};

/// A TOML file.
pub struct Source {
    file: String,
    text: String,
    /// By line.
    remarks: RefCell<BTreeSet<(usize, String)>>,
}

impl Source {
    /// The `text` of the `file` with this name.
    pub fn new(file: impl Into<String>, text: impl Into<String>) -> Result<Self> {
        let source = Self { file: file.into(), text: text.into(), remarks: RefCell::default() };
        match source.text.find('\0') {
            Some(offset) => Err(source.refuse(offset, "this is not UTF-8 text; save it as that")),
            None => Ok(source),
        }
    }

    /// Its top table.
    pub fn parse(&self) -> Result<DeTable<'_>> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let offset = error.span().unwrap_or_default().start;
            let line = self.text.lines().nth(self.line(offset) - 1).unwrap_or_default();
            // Text pasted from a web page has these, and nobody can see them.
            if line.contains('\u{a0}') {
                return self.refuse(offset, "TOML does not allow a no-break space here; retype it");
            }
            let (line, cause) = (shortened(line.trim()), error.message());
            self.refuse(offset, format_args!("`{line}` is not valid TOML: {cause}"))
        })
    }

    /// An error about the line that holds the byte at `offset`.
    pub(crate) fn refuse(&self, offset: usize, cause: impl Display) -> Error {
        Error::invalid_argument(self.about(self.line(offset), cause))
    }

    pub(crate) fn remark(&self, offset: usize, remark: impl Display) {
        self.remarks.borrow_mut().insert((self.line(offset), remark.to_string()));
    }

    /// What has been remarked on it, in the order of its lines.
    pub fn remarks(&self) -> Vec<String> {
        self.remarks.borrow().iter().map(|(line, remark)| self.about(*line, remark)).collect()
    }

    pub(crate) fn excerpt(&self, span: Range<usize>) -> String {
        shortened(self.text.get(span).unwrap_or_default())
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn about(&self, line: usize, what: impl Display) -> String {
        format!("{}, line {line}: {what}", self.file)
    }
}

fn shortened(text: &str) -> String {
    text.chars().take_while(|&c| c == '\t' || !c.is_control()).take(60).collect()
}
