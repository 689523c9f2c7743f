//! Drawing a picture. Each sort of link has a colour, which a key explains.

use std::collections::HashMap;

use super::layout::{Cell, arrange};
use super::view::{View, fill, wrapped};

/// Lengths are in pixels.
const MARGIN: f64 = 20.0;
const LINE: f64 = 18.0;
const ROW: f64 = 44.0;
const BOX_HEIGHT: f64 = 36.0;
const GAP: f64 = 70.0;
/// A character of the monospaced font, with a little to spare.
const CHARACTER: f64 = 7.3;
const COLOURS: [&str; 8] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#555555"];

pub(super) fn draw(view: &View) -> String {
    let grid = Grid::new(view);
    let (sorts, strokes) = sorts_of_link(view);
    let mut shapes = vec![text(MARGIN, MARGIN + 12.0, &view.summary(), "font-weight=\"bold\"")];
    for (link, &[a, b]) in view.ends.iter().enumerate() {
        shapes.push(format!("<path d=\"{}\" {}/>", grid.route(a, b), strokes[&view.caption(link)]));
    }
    shapes.extend((0..view.vertices.len()).map(|vertex| grid.node(view, vertex)));

    let mut y = grid.cells.iter().map(|&cell| grid.y(cell)).fold(0.0, f64::max) + ROW;
    for caption in &sorts {
        shapes.push(format!("<path d=\"M{MARGIN} {}h40\" {}/>", y - 4.0, strokes[caption]));
        shapes.push(text(MARGIN + 50.0, y, caption, ""));
        y += LINE;
    }
    let widest = sorts.iter().map(|it| width(it) + 50.0).fold(width(&view.summary()), f64::max);
    let right = grid.right.max(MARGIN + widest).max(600.0);
    let characters = ((right - MARGIN) / CHARACTER) as usize;
    for line in view.notes().iter().flat_map(|note| wrapped(note, characters)) {
        y += LINE;
        shapes.push(text(MARGIN, y, &line, "fill=\"#555\""));
    }
    let (width, height) = ((right + MARGIN).ceil(), (y + MARGIN).ceil());
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"monospace\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
        shapes.join("\n")
    )
}

/// The distinct captions of links, fastest first, and the attributes that each is drawn with.
fn sorts_of_link(view: &View) -> (Vec<String>, HashMap<String, String>) {
    let mut links: Vec<_> = view.topology.links().iter().enumerate().collect();
    links.sort_by(|a, b| b.1.gb_per_s.total_cmp(&a.1.gb_per_s));
    let (mut sorts, mut strokes) = (Vec::new(), HashMap::new());
    for &(index, link) in &links {
        strokes.entry(view.caption(index)).or_insert_with_key(|caption| {
            let colour = COLOURS[sorts.len() % COLOURS.len()];
            sorts.push(caption.clone());
            let width = 1.0 + 2.0 * (link.gb_per_s / links[0].1.gb_per_s).sqrt();
            let dashes = if link.assumed { " stroke-dasharray=\"7 3\"" } else { "" };
            format!("fill=\"none\" stroke=\"{colour}\" stroke-width=\"{width:.1}\"{dashes}")
        });
    }
    (sorts, strokes)
}

struct Grid {
    cells: Vec<Cell>,
    /// Each column's left and right edge.
    columns: Vec<[f64; 2]>,
    /// Where the last column's boxes and arcs end.
    right: f64,
}

impl Grid {
    fn new(view: &View) -> Self {
        let cells = arrange(view);
        let count = 1 + cells.iter().map(|cell| cell.column).max().unwrap_or(0);
        let (mut widths, mut arcs) = (vec![0.0f64; count], vec![0.0f64; count]);
        for (vertex, cell) in view.vertices.iter().zip(&cells) {
            let needed = width(&vertex.name).max(width(&vertex.label)) + 20.0;
            widths[cell.column] = widths[cell.column].max(needed.ceil());
        }
        for [a, b] in view.ends.iter().map(|ends| ends.map(|end| cells[end])) {
            if a.column == b.column {
                arcs[a.column] = arcs[a.column].max(bulge(a, b));
            }
        }
        let (mut columns, mut left) = (Vec::new(), MARGIN);
        for (width, arc) in widths.into_iter().zip(arcs) {
            columns.push([left, left + width]);
            left += width + arc + GAP;
        }
        Self { cells, columns, right: left - GAP }
    }

    /// The middle of the cell's height.
    fn y(&self, cell: Cell) -> f64 {
        MARGIN + LINE + ROW * (cell.row + 0.75)
    }

    fn route(&self, a: usize, b: usize) -> String {
        let (a, b) = (self.cells[a], self.cells[b]);
        let (a, b) = if (a.column, a.row) <= (b.column, b.row) { (a, b) } else { (b, a) };
        let (x, from, to) = (self.columns[a.column][1], self.y(a), self.y(b));
        if a.column == b.column {
            return format!("M{x} {from}A{} {} 0 0 1 {x} {to}", bulge(a, b), (to - from) / 2.0);
        }
        // It changes row in the gap on the side away from the ranks, and so passes no other box.
        let end = self.columns[b.column][0];
        let gap = if b.column <= self.cells[0].column { a.column } else { b.column - 1 };
        let (start, stop) = (self.columns[gap][1], self.columns[gap + 1][0]);
        let bend = (start + stop) / 2.0;
        format!("M{x} {from}H{start}C{bend} {from} {bend} {to} {stop} {to}H{end}")
    }

    fn node(&self, view: &View, index: usize) -> String {
        let (vertex, cell) = (&view.vertices[index], self.cells[index]);
        let ([left, right], y) = (self.columns[cell.column], self.y(cell));
        let frame = format!(
            "<rect x=\"{left}\" y=\"{}\" width=\"{}\" height=\"{BOX_HEIGHT}\" rx=\"5\" \
             fill=\"{}\" stroke=\"#777\"/>",
            y - BOX_HEIGHT / 2.0,
            right - left,
            fill(view, index),
        );
        let name = |y| text(left + 10.0, y, &vertex.name, "font-weight=\"bold\"");
        match vertex.label.as_str() {
            "" => frame + &name(y + 4.0),
            label => frame + &name(y - 3.0) + &text(left + 10.0, y + 12.0, label, ""),
        }
    }
}

/// How far the arc between two nodes of one column stands out.
fn bulge(a: Cell, b: Cell) -> f64 {
    (12.0 + 24.0 * (a.row - b.row).abs().powf(0.9)).round()
}

fn width(text: &str) -> f64 {
    text.chars().count() as f64 * CHARACTER
}

fn text(x: f64, y: f64, words: &str, attributes: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<text x=\"{x}\" y=\"{y}\" xml:space=\"preserve\" {attributes}>{words}</text>")
}
