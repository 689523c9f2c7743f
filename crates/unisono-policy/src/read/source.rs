//! The file's text, and what is said about its lines.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::DeTable;
use unisono_types::{Error, Result};

/// Far more than any policy, and little enough that naming a checkpoint by mistake does no harm.
const MAX_BYTES: u64 = 1 << 20;

pub(super) struct Source {
    file: String,
    text: String,
    /// By line.
    remarks: RefCell<BTreeSet<(usize, String)>>,
}

impl Source {
    pub(super) fn load(path: &Path) -> Result<Self> {
        let (file, mut bytes) = (path.display().to_string(), Vec::new());
        File::open(path)
            .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::system(format_args!("read {file}"), cause))?;
        if bytes.len() as u64 > MAX_BYTES {
            let message = format!("{file} is over a configuration's {} MiB", MAX_BYTES >> 20);
            return Err(Error::invalid_argument(message));
        }
        // A byte order mark overrides the encoding. A comment in another one does no harm.
        let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        let source = Self { file, text, remarks: RefCell::default() };
        match source.text.find('\0') {
            Some(offset) => Err(source.refuse(offset, "this is not UTF-8 text; save it as that")),
            None => Ok(source),
        }
    }

    pub(super) fn parse(&self) -> Result<DeTable<'_>> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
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
    pub(super) fn refuse(&self, offset: usize, cause: impl Display) -> Error {
        Error::invalid_argument(self.about(self.line(offset), cause))
    }

    pub(super) fn remark(&self, offset: usize, remark: impl Display) {
        self.remarks.borrow_mut().insert((self.line(offset), remark.to_string()));
    }

    pub(super) fn remarks(&self) -> Vec<String> {
        self.remarks.borrow().iter().map(|(line, remark)| self.about(*line, remark)).collect()
    }

    pub(super) fn excerpt(&self, span: Range<usize>) -> String {
        let text = self.text.get(span).unwrap_or_default();
        text.chars().take_while(|c| !c.is_control()).take(40).collect()
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn about(&self, line: usize, what: impl Display) -> String {
        format!("{}, line {line}: {what}", self.file)
    }
}
