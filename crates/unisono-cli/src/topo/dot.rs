//! Drawing for Graphviz.

use super::view::{View, fill};

pub(super) fn draw(view: &View) -> String {
    let mut heading = vec![view.summary()];
    heading.extend(view.notes().into_iter().take(1));
    let mut lines = vec![
        "graph topology {".to_owned(),
        format!("  graph [label={}, labelloc=t, rankdir=LR, fontname=sans];", quoted(&heading)),
        "  node [shape=box, style=\"filled,rounded\", fontname=sans, fontsize=11];".into(),
        "  edge [fontname=sans, fontsize=9];".into(),
    ];
    for (index, vertex) in view.vertices.iter().enumerate() {
        let label = quoted(&[vertex.name.clone(), vertex.label.clone()]);
        lines.push(format!("  n{index} [label={label}, fillcolor=\"{}\"];", fill(view, index)));
    }
    for (index, (link, [a, b])) in view.topology.links().iter().zip(&view.ends).enumerate() {
        let style = if link.assumed { ", style=dashed" } else { "" };
        lines.push(format!("  n{a} -- n{b} [label={}{style}];", quoted(&[view.caption(index)])));
    }
    lines.join("\n") + "\n}\n"
}

/// A string of those `lines` that are not empty.
fn quoted(lines: &[String]) -> String {
    let escape =
        |line: &String| line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    let lines: Vec<_> = lines.iter().filter(|line| !line.is_empty()).map(escape).collect();
    format!("\"{}\"", lines.join("\\n"))
}
