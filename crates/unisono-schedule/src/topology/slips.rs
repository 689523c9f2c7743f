//! Switches that are probably slips of the pen. A file must list them under `nodes` to keep them.

use std::collections::HashMap;

use unisono_types::Rank;

use unisono_toml::nearest;

use super::{Link, Node};

/// Each switch that leads nowhere or whose name is a number, with the index of its first link.
pub(super) fn doubtful_switches(links: &[Link]) -> Vec<(usize, &str)> {
    let mut counts = HashMap::new();
    for (_, name) in switch_ends(links) {
        *counts.entry(name).or_insert(0) += 1;
    }
    switch_ends(links)
        .filter(|(_, name)| counts.remove(name).is_some_and(|count| count == 1 || is_number(name)))
        .collect()
}

/// Why the switch called `name` is doubtful, and what to do.
pub(super) fn doubt(name: &str, links: &[Link]) -> String {
    if is_number(name) {
        return format!("\"{name}\" would be a switch; write a rank's number without quotes");
    }
    let others = switch_ends(links).map(|(_, other)| other).filter(|&other| other != name);
    let guess = nearest(name, others).map(|other| format!("did you mean `{other}`? If not, "));
    format!(
        "this link dangles, as no other reaches switch `{name}`; {}remove it or list the switch \
         under `nodes`",
        guess.unwrap_or_default()
    )
}

fn switch_ends(links: &[Link]) -> impl Iterator<Item = (usize, &str)> {
    let ends = links.iter().enumerate().flat_map(|(i, link)| [(i, &link.a), (i, &link.b)]);
    ends.filter_map(|(index, end)| match end {
        Node::Switch(name) => Some((index, name.as_str())),
        Node::Rank(_) => None,
    })
}

fn is_number(name: &str) -> bool {
    name.trim().parse::<Rank>().is_ok()
}
