//! Walks through XML one element at a time, so that neither its depth nor its length costs memory.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use unisono_types::Result;

use crate::text::{OnLine, Text, refuse};

const MOST_ATTRIBUTES: usize = 64;

pub(super) struct Elements<'a> {
    text: &'a Text<'a>,
    reader: Reader<&'a [u8]>,
}

pub(super) struct Element {
    name: &'static str,
    pub(super) line: usize,
    attributes: Vec<(String, String)>,
}

impl<'a> Elements<'a> {
    pub(super) fn new(text: &'a Text<'a>) -> Self {
        let mut reader = Reader::from_str(text.all());
        reader.config_mut().expand_empty_elements = true;
        Self { text, reader }
    }

    /// The next child of `parent`, or of the document. It must have this `name`, if one may exist.
    pub(super) fn child(
        &mut self,
        parent: Option<&Element>,
        name: Option<&'static str>,
    ) -> Result<Option<Element>> {
        loop {
            let start = self.reader.buffer_position() as usize;
            let line = self.text.line_at(start);
            let event = self.reader.read_event().map_err(|error| {
                let line = self.text.line_at(self.reader.error_position() as usize);
                refuse(line, format_args!("this is not valid XML: {error}"))
            })?;
            let unexpected = |line, found: &dyn Display| match name {
                Some(name) => refuse(line, format_args!("expected `<{name}>`, not {found}")),
                None => refuse(line, format_args!("expected nothing more here, not {found}")),
            };
            return match (event, parent) {
                (Event::Start(tag), _) => match name {
                    Some(name) if tag.name().as_ref() == name => {
                        Ok(Some(Element { name, line, attributes: attributes(&tag, line)? }))
                    }
                    _ => Err(unexpected(line, &format_args!("`<{}>`", tag.name().as_ref()))),
                },
                (Event::End(_), _) | (Event::Eof, None) => Ok(None),
                (Event::Eof, Some(Element { name, line: opened, .. })) => Err(refuse(
                    line,
                    format_args!("the `<{name}>` of line {opened} never ends; is it cut short?"),
                )),
                (Event::Text(_) | Event::CData(_) | Event::GeneralRef(_), _) => {
                    let words = &self.text.all()[start..self.reader.buffer_position() as usize];
                    if words.trim().is_empty() {
                        continue;
                    }
                    let found = format!("the text `{}`", words.trim());
                    Err(unexpected(self.text.line_of(words.trim_start()), &found))
                }
                _ => continue,
            };
        }
    }
}

fn attributes(tag: &BytesStart, line: usize) -> Result<Vec<(String, String)>> {
    let invalid =
        |error: &dyn Display| refuse(line, format_args!("this is not valid XML: {error}"));
    let mut found = Vec::new();
    for attribute in tag.attributes() {
        if found.len() == MOST_ATTRIBUTES {
            return Err(refuse(line, format_args!("there are over {MOST_ATTRIBUTES} attributes")));
        }
        let attribute = attribute.map_err(|error| invalid(&error))?;
        let value = attribute.normalized_value(XmlVersion::Implicit1_0).map(Cow::into_owned);
        found.push((attribute.key.as_ref().into(), value.map_err(|error| invalid(&error))?));
    }
    Ok(found)
}

impl Element {
    pub(super) fn has(&self, key: &str) -> bool {
        self.attributes.iter().any(|(other, _)| other == key)
    }

    pub(super) fn text(&self, key: &str) -> Result<&str> {
        let value = self.attributes.iter().find(|(other, _)| other == key);
        let lack = || refuse(self.line, format_args!("`<{}>` needs `{key}`", self.name));
        value.map(|(_, value)| value.as_str()).ok_or_else(lack)
    }

    pub(super) fn parsed<T: FromStr<Err: Display>>(&self, key: &str) -> Result<T> {
        self.text(key)?.parse().on_line(self.line)
    }

    pub(super) fn number<T: FromStr>(&self, key: &str) -> Result<T> {
        let text = self.text(key)?;
        let fault = |_| format!("`{key}` must be a whole number of 0 or more, not `{text}`");
        text.trim().parse().map_err(fault).on_line(self.line)
    }

    /// A number, or -1 for none.
    pub(super) fn number_or_none(&self, key: &str) -> Result<Option<usize>> {
        if self.text(key)?.trim() == "-1" { Ok(None) } else { self.number(key).map(Some) }
    }

    pub(super) fn flag(&self, key: &str) -> Result<bool> {
        match self.text(key)?.trim() {
            "0" => Ok(false),
            "1" => Ok(true),
            other => Err(refuse(self.line, format_args!("`{key}` must be 0 or 1, not `{other}`"))),
        }
    }
}
