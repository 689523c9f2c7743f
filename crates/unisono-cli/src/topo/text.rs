//! Drawing for the terminal: a tree for the switches, and a table for links between ranks.

use std::collections::{BTreeSet, HashMap};

use super::forest::{Branch, Forest};
use super::view::{View, speed, wrapped};

const WIDTH: usize = 100;
/// With more ranks, a table of all pairs is too wide to read.
const MAX_TABLE_RANKS: usize = 16;

pub(super) fn draw(view: &View) -> String {
    let notes = view
        .notes()
        .into_iter()
        .map(|note| format!("- {}", wrapped(&note, WIDTH - 2).join("\n  ")));
    let mut trees = Trees::new(view);
    let sections = [vec![view.summary()], trees.lines(), direct_links(view), notes.collect()];
    let sections = sections.iter().filter(|lines| !lines.is_empty());
    sections.map(|lines| lines.join("\n")).collect::<Vec<_>>().join("\n\n")
}

struct Trees<'a> {
    view: &'a View<'a>,
    forest: Forest,
    /// The vertices whose labels have been shown.
    labelled: Vec<bool>,
    /// Each line's branch and name, its link's speed and label, and its own label.
    rows: Vec<[String; 4]>,
}

impl<'a> Trees<'a> {
    fn new(view: &'a View) -> Self {
        let labelled = vec![false; view.vertices.len()];
        Self { view, forest: Forest::new(view), labelled, rows: Vec::new() }
    }

    fn lines(&mut self) -> Vec<String> {
        for root in self.forest.roots.clone() {
            if !self.rows.is_empty() {
                self.rows.push(Default::default());
            }
            self.add_row("", &[root], None);
            self.add_branches(root, "");
        }
        // Ranks that no switch reaches would otherwise never show what they are.
        let mut rest = (0..self.view.topology.ranks()).collect::<Vec<_>>();
        rest.retain(|&rank| !self.label(rank).is_empty());
        if !rest.is_empty() && !self.rows.is_empty() {
            self.rows.push(Default::default());
        }
        rest.into_iter().for_each(|rank| self.add_row("", &[rank], None));

        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max();
        let [names, speeds, links] = [0, 1, 2].map(|column| width(column).unwrap_or(0).min(WIDTH));
        let line = |[name, speed, link, label]: &[String; 4]| {
            format!("{name:names$}  {speed:>speeds$}  {link:links$}  {label}").trim_end().to_owned()
        };
        self.rows.iter().map(line).collect()
    }

    fn add_branches(&mut self, switch: usize, indent: &str) {
        let view = self.view;
        let alike = |a: &Branch, b: &Branch| {
            view.is_rank(a.vertex)
                && view.is_rank(b.vertex)
                && view.caption(a.link) == view.caption(b.link)
                && self.label(a.vertex) == self.label(b.vertex)
        };
        let runs: Vec<_> =
            self.forest.branches[switch].chunk_by(alike).map(<[_]>::to_vec).collect();
        for (index, run) in runs.iter().enumerate() {
            let (twig, trunk) =
                if index + 1 < runs.len() { ("├─ ", "│  ") } else { ("└─ ", "   ") };
            let Branch { link, vertex, opens } = run[0];
            let prefix = format!("{indent}{twig}");
            if opens || view.is_rank(vertex) {
                let vertices: Vec<_> = run.iter().map(|branch| branch.vertex).collect();
                self.add_row(&prefix, &vertices, Some(link));
            } else {
                let name = format!("{prefix}{}", view.vertices[vertex].name);
                let [speed, link] = view.link_words(link);
                self.rows.push([name, speed, link, "(drawn elsewhere)".into()]);
            }
            if opens {
                self.add_branches(vertex, &format!("{indent}{trunk}"));
            }
        }
    }

    fn add_row(&mut self, prefix: &str, vertices: &[usize], link: Option<usize>) {
        let name = match vertices {
            &[only] => self.view.vertices[only].name.clone(),
            ranks => format!("ranks {}", ranges(ranks.iter().copied())),
        };
        let [speed, link] = link.map(|link| self.view.link_words(link)).unwrap_or_default();
        self.rows.push([format!("{prefix}{name}"), speed, link, self.label(vertices[0]).into()]);
        vertices.iter().for_each(|&vertex| self.labelled[vertex] = true);
    }

    fn label(&self, vertex: usize) -> &str {
        if self.labelled[vertex] { "" } else { &self.view.vertices[vertex].label }
    }
}

fn direct_links(view: &View) -> Vec<String> {
    let links = view.topology.links();
    let direct = |rank: usize| {
        let neighbours = view.vertices[rank].neighbours.iter();
        neighbours.filter(|&&(_, peer)| view.is_rank(peer)).map(|&(link, peer)| (peer, link))
    };
    let ranks: Vec<_> =
        (0..view.topology.ranks()).filter(|&r| direct(r).next().is_some()).collect();
    if ranks.is_empty() {
        return Vec::new();
    }
    let mut lines = vec!["Direct links between ranks, in GB/s".to_owned()];
    if ranks.len() <= MAX_TABLE_RANKS {
        let mut table = vec![vec![String::new()]];
        table[0].extend(ranks.iter().map(usize::to_string));
        for &rank in &ranks {
            let peers: HashMap<_, _> = direct(rank).collect();
            let cell = |peer| peers.get(peer).map_or("·".into(), |&link| speed(&links[link]));
            table.push([rank.to_string()].into_iter().chain(ranks.iter().map(cell)).collect());
        }
        let width = 2 + table.iter().flatten().map(|cell| cell.chars().count()).max().unwrap_or(0);
        lines
            .extend(table.iter().map(|row| row.iter().map(|it| format!("{it:>width$}")).collect()));
    } else {
        for &rank in &ranks {
            let mut peers: Vec<_> = direct(rank).map(|(peer, link)| (peer, &links[link])).collect();
            peers.sort_by(|a, b| b.1.gb_per_s.total_cmp(&a.1.gb_per_s));
            let groups = peers.chunk_by(|a, b| speed(a.1) == speed(b.1)).map(|group| {
                format!("{} to {}", speed(group[0].1), ranges(group.iter().map(|&(peer, _)| peer)))
            });
            let groups: Vec<_> = groups.collect();
            lines.push(format!("  {:9} {}", view.vertices[rank].name, groups.join(";  ")));
        }
    }
    let all = ranks.iter().flat_map(|&rank| direct(rank)).map(|(_, link)| link);
    let labelled = all.filter(|&link| !links[link].label.is_empty());
    let key: BTreeSet<_> = labelled.map(|link| format!("  {}", view.caption(link))).collect();
    lines.extend(key);
    lines
}

/// Numbers in the form `0-3,8`.
fn ranges(numbers: impl Iterator<Item = usize>) -> String {
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort_unstable();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
    });
    runs.collect::<Vec<_>>().join(",")
}
