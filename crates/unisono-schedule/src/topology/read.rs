//! Reading the topology format.

use std::collections::HashSet;

use unisono_toml::{Field, Source, Table, advice};
use unisono_types::Result;

use super::slips::{doubt, doubtful_switches};
use super::{Description, Fault, Kind, Link, Node, Part, Place, Topology, VERSION};

const FILE_KEYS: &[&str] = &["version", "name", "ranks", "notes", "nodes", "links"];
const LINK_KEYS: &[&str] = &["a", "b", "gb_per_s", "latency_us", "label", "assumed"];
const NODE_KEYS: &[&str] = &["id", "kind", "label"];

impl Topology {
    /// Reads the `text` of a topology file. An error names `file`, the line and the cause.
    pub fn from_toml(text: &str, file: &str) -> Result<Self> {
        let source = Source::new(file, text)?;
        let entries = source.parse()?;
        let top = Table::top(&source, &entries, VERSION)?.allow_only(FILE_KEYS)?;
        let ranks = top.required("ranks")?;
        let list = |key| top.read(key, Field::list).map(Option::unwrap_or_default);
        let tables = |key, noun, keys| -> Result<Vec<_>> {
            list(key)?.into_iter().map(|item| Table::item(item, noun)?.allow_only(keys)).collect()
        };
        let links = tables("links", "a link", LINK_KEYS)?;
        let nodes = tables("nodes", "a node", NODE_KEYS)?;
        let description = Description {
            name: words(&top, "name")?,
            notes: list("notes")?
                .into_iter()
                .map(|it| it.text().map(String::from))
                .collect::<Result<_>>()?,
            parts: nodes.iter().map(part).collect::<Result<_>>()?,
        };
        let listed: HashSet<_> = description.parts.iter().map(|part| part.node.clone()).collect();

        let locate = |Fault { place, message }| match place {
            Place::Ranks => ranks.refuse(message),
            Place::Link(index) => links[index].refuse(message),
            Place::Part(index) => nodes[index].refuse(message),
        };
        let read: Vec<_> = links.iter().map(link).collect::<Result<_>>()?;
        // Before the other checks: a misspelt switch is the cause, a rank out of reach the symptom.
        if let Some((index, name)) = doubtful_switches(&read)
            .into_iter()
            .find(|&(_, name)| !listed.contains(&Node::from(name)))
        {
            return Err(links[index].refuse(doubt(name, &read)));
        }
        Self::checked(ranks.whole_number(0..=usize::MAX)?, read)
            .and_then(|topology| topology.with_checked(description))
            .map_err(locate)
    }
}

/// The string under `key`, which is empty if there is none.
fn words(table: &Table, key: &str) -> Result<String> {
    Ok(table.read(key, Field::text)?.unwrap_or_default().into())
}

fn node(field: Field) -> Result<Node> {
    match field.value().as_str() {
        Some(name) => Ok(name.into()),
        None => field
            .whole_number(0..=usize::MAX)
            .map(Node::Rank)
            .map_err(|_| field.expected("a rank's number or a switch's name in quotes")),
    }
}

fn link(table: &Table) -> Result<Link> {
    Ok(Link {
        a: node(table.required("a")?)?,
        b: node(table.required("b")?)?,
        gb_per_s: table.required("gb_per_s")?.number()?,
        latency_us: table.required("latency_us")?.number()?,
        label: words(table, "label")?,
        assumed: table.read("assumed", Field::flag)?.unwrap_or(false),
    })
}

fn part(table: &Table) -> Result<Part> {
    Ok(Part {
        node: node(table.required("id")?)?,
        kind: table.read("kind", kind)?,
        label: words(table, "label")?,
    })
}

fn kind(field: Field) -> Result<Kind> {
    let name = field.text()?;
    Kind::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
        let advice = advice(name, &Kind::ALL.map(Kind::name));
        field.refuse(format_args!("`{name}` is not a kind of node; {advice}"))
    })
}
