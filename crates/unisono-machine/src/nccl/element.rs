//! XML elements that know their file, so that every refusal can name a line.

use std::fmt::Display;
use std::str::FromStr;

use roxmltree::Document;
use roxmltree::Error::{UnclosedRootNode, UnexpectedEndOfStream};
use unisono_types::{Error, Result};

use crate::file::refuse;
use crate::pci::{Address, hexadecimal};

pub(super) fn parse<'a>(text: &'a str, file: &str) -> Result<Document<'a>> {
    if let Some(line) = first_line_too_deep(text) {
        return Err(refuse(file, line, "elements are nested too deeply; are they all closed?"));
    }
    Document::parse(text).map_err(|error| {
        let cut_short = matches!(error, UnclosedRootNode | UnexpectedEndOfStream);
        let line = if cut_short { text.lines().count() } else { error.pos().row as usize };
        refuse(file, line, format_args!("this is not valid XML: {error}"))
    })
}

/// The parser recurses without a limit, so this keeps it from overflowing the stack.
fn first_line_too_deep(text: &str) -> Option<usize> {
    const MAX_DEPTH: usize = 200;
    let mut depth = 0usize;
    let (offset, _) = text.match_indices('<').find(|&(offset, _)| {
        let tag = text[offset + 1..].split(['<', '>']).next().unwrap_or_default();
        if tag.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !tag.starts_with(['!', '?']) && !tag.ends_with('/') {
            depth += 1;
        }
        depth > MAX_DEPTH
    })?;
    Some(text[..=offset].lines().count())
}

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub(super) file: &'a str,
    pub(super) node: roxmltree::Node<'a, 'a>,
}

impl<'a> Element<'a> {
    pub(super) fn name(self) -> &'a str {
        self.node.tag_name().name()
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        let elements = self.node.children().filter(roxmltree::Node::is_element);
        elements.map(move |node| Self { node, ..self })
    }

    pub(super) fn has(self, child: &str) -> bool {
        self.children().any(|element| element.name() == child)
    }

    pub(super) fn line(self) -> u32 {
        self.node.document().text_pos_at(self.node.range().start).row
    }

    /// An attribute. NCCL writes an empty one for what it could not find out.
    pub(super) fn text(self, key: &str) -> Option<&'a str> {
        self.node.attribute(key).map(str::trim).filter(|text| !text.is_empty())
    }

    /// An attribute that, if it is there, must be `what`.
    pub(super) fn parsed<T>(
        self,
        key: &str,
        what: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let refusal = || self.refuse(format_args!("`{key}` takes {what}, not \"{text}\""));
        parse(text).map(Some).ok_or_else(refusal)
    }

    pub(super) fn integer<T: FromStr>(self, key: &str) -> Result<Option<T>> {
        self.parsed(key, "a whole number", |text| text.parse().ok())
    }

    pub(super) fn code(self, key: &str) -> Result<Option<u32>> {
        self.parsed(key, "a hexadecimal number", hexadecimal)
    }

    pub(super) fn address(self, key: &str) -> Result<Option<Address>> {
        self.parsed(key, "a PCI address such as 0000:3b:00.0", Address::parse)
    }

    /// What `get` makes of an attribute that must be there.
    pub(super) fn required<T>(
        self,
        key: &str,
        get: impl FnOnce(Self, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        get(self, key)?.ok_or_else(|| self.refuse(format_args!("<{}> needs `{key}`", self.name())))
    }

    pub(super) fn refuse(self, cause: impl Display) -> Error {
        refuse(self.file, self.line() as usize, cause)
    }
}
