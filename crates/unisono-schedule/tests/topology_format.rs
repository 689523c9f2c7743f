//! Reading and writing the topology format.

use unisono_schedule::{Description, Kind, Link, Node, Part, Topology};

const PAIR: &str = r#"# Two ranks.
ranks = 2
links = [
  { a = 0, b = "nvswitch", gb_per_s = 300, latency_us = 1.0 },
  { a = 1, b = "nvswitch", gb_per_s = 12.5, latency_us = 0 }, # slow
]
"#;

/// Every key of version 1. Later releases must go on reading this text as it stands.
const VERSION_1: &str = r#"version = 1
name = "box"
ranks = 1
notes = [
  "A note.",
]
nodes = [
  { id = 0, kind = "gpu", label = "H100" },
  { id = "eth0", kind = "port" },
]
links = [
  { a = 0, b = "eth0", gb_per_s = 1.25, latency_us = 3.0, label = "10 Gbit/s", assumed = true },
]
"#;

fn read(text: &str) -> Topology {
    Topology::from_toml(text, "t.toml").unwrap()
}

fn part(node: impl Into<Node>, kind: Option<Kind>, label: &str) -> Part {
    Part { node: node.into(), kind, label: label.into() }
}

#[test]
fn version_1_is_read_and_written() {
    let link = Link { label: "10 Gbit/s".into(), assumed: true, ..Link::new(0, "eth0", 1.25, 3.0) };
    let parts = vec![part(0, Some(Kind::Gpu), "H100"), part("eth0", Some(Kind::Port), "")];
    let description = Description { name: "box".into(), notes: vec!["A note.".into()], parts };
    let topology = Topology::new(1, [link]).unwrap().described(description).unwrap();
    assert_eq!(read(VERSION_1), topology);
    assert_eq!(topology.to_toml(), VERSION_1);
}

#[test]
fn any_spelling_of_the_same_toml_is_the_same_topology() {
    let links = [Link::new(0, "nvswitch", 300.0, 1.0), Link::new(1, "nvswitch", 12.5, 0.0)];
    let expected = Topology::new(2, links).unwrap();
    let as_tables = "ranks = 0x2\n[[links]]\na = 0\nb = 'nvswitch'\ngb_per_s = 3_00\nlatency_us = +1\n\
                     [[links]]\nlatency_us = 0.0\n\"a\" = 1\nb = 'nvswitch'\ngb_per_s = 1.2_5e1";
    for text in [PAIR, &PAIR.replace('\n', "\r\n"), &format!("\u{feff}{PAIR}"), as_tables] {
        assert_eq!(read(text), expected, "{text}");
        assert_eq!(read(&Topology::toml_with_version(text, "t.toml").unwrap()), expected);
    }
}

#[test]
fn stating_the_version_keeps_comments_and_layout() {
    let stated = Topology::toml_with_version(PAIR, "t.toml").unwrap();
    assert_eq!(stated, PAIR.replace("ranks = 2", "version = 1\nranks = 2"));
    assert_eq!(Topology::toml_with_version(&stated, "t.toml").unwrap(), stated);
}

#[test]
fn random_topologies_survive_a_round_trip() {
    const WORDS: [&str; 9] =
        ["", "7", "a b", "\"", "'''", "\\n", "two\nlines", "\0\u{7f}", "交换机"];
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ranks = random.usize(1..6);
        let mut nodes: Vec<Node> = (0..ranks).map(Node::from).collect();
        nodes.extend(random.choose_multiple(WORDS, 4).into_iter().map(Node::from));
        random.shuffle(&mut nodes);
        let word = |random: &mut fastrand::Rng| random.choice(WORDS).unwrap().to_owned();
        let links: Vec<_> = (1..nodes.len())
            .map(|index| {
                let speed = f64::from_bits(random.u64(1..f64::MAX.to_bits()));
                let earlier = nodes[random.usize(..index)].clone();
                let link = Link::new(earlier, nodes[index].clone(), speed, random.f64());
                Link { label: word(&mut random), assumed: random.bool(), ..link }
            })
            .collect();
        let parts = nodes.into_iter().map(|node| part(node, None, &word(&mut random))).collect();
        let (name, notes) = (word(&mut random), vec![word(&mut random)]);
        let topology = Topology::new(ranks, links).unwrap();
        let topology = topology.described(Description { name, notes, parts }).unwrap();
        assert_eq!(read(&topology.to_toml()), topology, "seed {seed}");
    }
    let alone = Topology::new(1, []).unwrap();
    assert_eq!(read(&alone.to_toml()), alone);
}

#[test]
fn a_refusal_names_the_file_the_line_and_the_cause() {
    let nodes = |list: &str| format!("ranks = 2\nnodes = [\n{list}]");
    let twice = nodes("{ id = 0 },\n{ id = 0 }");
    for (old, new, line, cause) in [
        ("ranks = 2", "rank = 2", 2, "`rank` at the top of the file; did you mean `ranks`?"),
        ("ranks = 2", "", 1, "the file needs `ranks`"),
        ("ranks = 2", "ranks =\u{a0}2", 2, "does not allow a no-break space"),
        ("ranks = 2", "ranks = 0", 2, "1 to 131072 ranks, not 0"),
        ("ranks = 2", "ranks = -2", 2, "`ranks` takes a whole number from 0 up, not -2"),
        ("ranks = 2", "ranks = 3", 2, "no path joins rank 2 to rank 0: rank 2 has no link"),
        ("ranks = 2", "ranks = 2\nranks = 2", 3, "not valid TOML: duplicate key"),
        ("ranks = 2", "version = 0", 2, "`version` takes a whole number from 1 up, not 0"),
        (
            "ranks = 2",
            "hosts = 2\nversion = 2",
            3,
            "version 2, but this release reads up to version 1",
        ),
        ("gb_per_s = 300", "gb_per_sec = 300", 4, "did you mean `gb_per_s`?"),
        ("gb_per_s = 300", "speed = 300", 4, "`speed` in a link; choose from a, b, gb_per_s"),
        (", latency_us = 0 ", "", 5, "a link needs `latency_us`"),
        ("12.5", "0", 5, "needs a finite, positive gb_per_s, not 0"),
        ("12.5", "-inf", 5, "needs a finite, positive gb_per_s, not -inf"),
        ("12.5", "\"12 GB/s\"", 5, "takes a number without quotes or unit, not \"12 GB/s\""),
        ("12.5", "12,5", 5, "not valid TOML"),
        ("a = 1", "a = 2", 5, "names a rank that is not one of the 2"),
        ("a = 1", "a = 0", 5, "repeats an earlier one"),
        ("a = 1", "a = 1.5", 5, "takes a rank's number or a switch's name in quotes, not 1.5"),
        ("a = 1", "a = \"1\"", 5, "write a rank's number without quotes"),
        ("0, b = \"nvswitch\"", "0, b = \"nvswich\"", 4, "`nvswich`; did you mean `nvswitch`?"),
        ("ranks = 2", &twice, 5, "rank 0 is listed twice"),
        ("ranks = 2", &nodes("{ id = 'spine' }"), 4, "switch `spine` has no link"),
        ("ranks = 2", &nodes("{ id = 2 }"), 4, "rank 2 is not one of the 2"),
        ("ranks = 2", &nodes("{ id = 0, kind = 'GPU' }"), 4, "did you mean `gpu`?"),
        ("ranks = 2", &nodes("{ id = 0, kind = 'nic' }"), 4, "rank 0 cannot be of kind `nic`"),
        ("ranks = 2", &nodes("7"), 4, "`nodes` takes tables in braces, not 7"),
    ] {
        let error = Topology::from_toml(&PAIR.replace(old, new), "t.toml").unwrap_err().to_string();
        let named = error.starts_with(&format!("t.toml, line {line}: ")) && error.contains(cause);
        assert!(named, "for `{new}`: {error}");
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    for end in 0..PAIR.trim_end().len() {
        let error = Topology::from_toml(&PAIR[..end], "t.toml").unwrap_err().to_string();
        assert!(error.starts_with("t.toml, line "), "{error}");
    }
}
