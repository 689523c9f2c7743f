//! Writing the topology format.

use std::collections::HashSet;

use toml_writer::ToTomlValue;
use unisono_toml::Source;
use unisono_types::Result;

use super::slips::doubtful_switches;
use super::{Description, Link, Node, Part, Topology, VERSION};

impl Topology {
    /// The text of a file from which [`Topology::from_toml`] reads an equal topology.
    pub fn to_toml(&self) -> String {
        let Description { name, notes, parts } = &self.description;
        let mut text = format!("version = {VERSION}\n");
        if !name.is_empty() {
            text += &format!("name = {}\n", name.to_toml_value());
        }
        text += &format!("ranks = {}\n", self.ranks);

        let listed: HashSet<_> = parts.iter().map(|part| &part.node).collect();
        let doubtful = doubtful_switches(&self.links).into_iter().map(|(_, name)| name.into());
        let unlisted = doubtful.filter(|node| !listed.contains(node));
        let bare = unlisted.map(|node| part(&Part { node, kind: None, label: String::new() }));
        text += &list("notes", notes.iter().map(ToTomlValue::to_toml_value));
        text += &list("nodes", parts.iter().map(part).chain(bare));
        text + &list("links", self.links.iter().map(link))
    }

    /// The `text` of a topology file with its version stated, and its comments and layout kept.
    pub fn toml_with_version(text: &str, file: &str) -> Result<String> {
        if Source::new(file, text)?.parse()?.contains_key("version") {
            return Ok(text.into());
        }
        let text = text.trim_start_matches('\u{feff}');
        let heading = text.split_inclusive('\n').take_while(|line| line.starts_with('#'));
        let (heading, rest) = text.split_at(heading.map(str::len).sum());
        let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        // Not `VERSION`: a file that states none is of the first version for good.
        Ok(format!("{heading}version = 1{ending}{rest}"))
    }
}

fn list(key: &str, items: impl Iterator<Item = String>) -> String {
    let lines: String = items.map(|item| format!("  {item},\n")).collect();
    if lines.is_empty() { lines } else { format!("{key} = [\n{lines}]\n") }
}

fn node(node: &Node) -> String {
    match node {
        Node::Rank(rank) => rank.to_string(),
        Node::Switch(name) => name.to_toml_value(),
    }
}

fn label(label: &str) -> String {
    if label.is_empty() { String::new() } else { format!(", label = {}", label.to_toml_value()) }
}

fn part(part: &Part) -> String {
    let kind = part.kind.map(|kind| format!(", kind = \"{}\"", kind.name()));
    format!("{{ id = {}{}{} }}", node(&part.node), kind.unwrap_or_default(), label(&part.label))
}

fn link(link: &Link) -> String {
    format!(
        "{{ a = {}, b = {}, gb_per_s = {}, latency_us = {}{}{} }}",
        node(&link.a),
        node(&link.b),
        link.gb_per_s.to_toml_value(),
        link.latency_us.to_toml_value(),
        label(&link.label),
        if link.assumed { ", assumed = true" } else { "" },
    )
}
