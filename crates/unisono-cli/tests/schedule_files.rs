//! `unisono verify`, `convert` and `show`, as a user runs them.

mod common;

use common::Folder;
use serde_json::{Value, json};

impl Folder {
    /// A folder with a ring all-reduce of four ranks, as `ring.json` and `ring.xml`.
    fn with_rings() -> Self {
        let folder = Self::new();
        folder.run("convert --algorithm ring --ranks 4 -o ring.json").succeeded();
        folder.run("convert ring.json -o ring.xml").succeeded();
        folder
    }

    /// What the page of this name draws.
    fn page_data(&self, name: &str) -> Value {
        let page = self.read(name);
        let data = page.split_once(r#"type="application/json">"#).unwrap().1;
        serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
    }
}

#[test]
fn verify_describes_a_right_file() {
    assert_eq!(
        Folder::with_rings().run("verify ring.json").succeeded(),
        "ring.json: `ring-all-reduce` is right
  call       all-reduce on 4 ranks, out of place and in place
  sizes      any
  work       28 steps and 24 messages, with 4 chunks in a segment
  reduction  not ordered, with at most 1 rounding
"
    );
}

#[test]
fn verify_goes_through_all_files_and_exits_1_with_each_reason() {
    let folder = Folder::with_rings();
    folder.write("wrong.xml", &folder.read("ring.xml").replacen("rrcs", "rcs", 1));
    let finished = folder.run("verify wrong.xml absent.xml /dev/zero ring.xml");
    assert_eq!(finished.code, Some(1));
    assert!(finished.stdout.starts_with("ring.xml: `ring-all-reduce` is right"));
    finished
        .failed_saying("wrong.xml: output chunk 0 of gpu 0, last written by step 3")
        .failed_saying("cannot read absent.xml")
        .failed_saying("/dev/zero: a schedule file has at most 256 MiB");
}

#[test]
fn convert_writes_a_built_in_algorithm_for_hosts_and_a_root() {
    let folder = Folder::with_rings();
    let arguments = "convert --algorithm hierarchical --collective reduce --ranks 2+3 --root 4";
    folder.run(&format!("{arguments} -o a.json")).succeeded();
    assert!(folder.run("verify a.json").succeeded().contains("on 5 ranks of 2 hosts, with root 4"));
    assert!(folder.run("convert a.json -o a.xml").stderr.contains("right for root 4 only"));
    assert!(folder.run("verify a.xml").succeeded().contains("on 5 ranks, with root 4"));
}

#[test]
fn losses_and_limits_are_noted() {
    let folder = Folder::with_rings();
    let lost = folder.run("convert --algorithm hierarchical --ranks 2+2 -o a.xml").stderr;
    assert!(
        lost.contains("a.xml: note: MSCCL's XML does not keep this schedule's hosts"),
        "{lost}"
    );
    assert_eq!(folder.run("verify ring.json").stderr, "");
    let verified = folder.run("verify ring.xml");
    assert!(verified.stderr.contains("ring.xml: note: it rounds partial sums"));
    assert!(!verified.succeeded().contains("protocol"));
}

#[test]
fn a_refused_conversion_leaves_the_old_file() {
    let folder = Folder::with_rings();
    let old = folder.read("ring.xml");
    for (arguments, words) in [
        ("--algorithm one-phase --collective send-recv --ranks 2 -o ring.xml", "MSCCL cannot run"),
        ("--algorithm ring --collective all-to-all --ranks 2 -o ring.xml", "choose from one-phase"),
        ("--algorithm ring --ranks 9999999999 -o ring.xml", "at most 512"),
        ("--algorithm ring -o ring.xml", "--ranks"),
        ("ring.json --root 1 -o ring.xml", "cannot be used with"),
        ("ring.json -o ring.txt", "must end in .json or .xml"),
    ] {
        folder.run(&format!("convert {arguments}")).failed_saying(words);
    }
    assert_eq!(folder.read("ring.xml"), old);
}

const PAIR: &str = r#"ranks = 2
links = [
  { a = 0, b = "</script><b>", gb_per_s = 1, latency_us = 0 },
  { a = 1, b = "</script><b>", gb_per_s = 1, latency_us = 0 },
]
"#;

#[test]
fn the_page_holds_the_simulation_and_each_steps_ancestry() {
    let folder = Folder::with_rings();
    folder.write("pair.toml", PAIR);
    folder.run("convert --algorithm ring --ranks 2 -o two.json").succeeded();
    folder.run("show two.json --topology pair.toml --size 64000").succeeded();
    let data = folder.page_data("two.html");
    // Two rounds of 32,000 bytes at 1 GB/s.
    assert_eq!(data["total"], 64.0);
    assert_eq!(data["messages"][1]["hops"], json!([[0, 32.0, 64.0], [3, 32.0, 64.0]]));
    assert_eq!(data["steps"][1], json!({"rank": 0, "inputs": [0], "parents": [3], "outputs": [0]}));
    folder.run("show ring.json --topology pair.toml").failed_saying("the topology has 2");
    folder.run("show ring.json -o ring.json").failed_saying("would replace ring.json");
}

#[test]
fn names_stay_text_and_the_page_needs_nothing_else() {
    const NAME: &str = "</script><b onclick='x'><!-- {data} &amp;";
    let folder = Folder::with_rings();
    folder.write("pair.toml", PAIR);
    folder.run("convert --algorithm ring --ranks 2 -o two.json").succeeded();
    folder.write("two.json", &folder.read("two.json").replace("ring-all-reduce", NAME));
    folder.run("show two.json --topology pair.toml -o page.html").succeeded();
    let data = folder.page_data("page.html");
    assert_eq!((&data["name"], &data["rows"][0]), (&json!(NAME), &json!("rank 0 → </script><b>")));
    let page = folder.read("page.html");
    assert_eq!(page.matches("</script>").count(), 2);
    for absent in ["<b>", "<b ", "<!--", "innerHTML", "src=", "href=", "url("] {
        assert!(!page.contains(absent), "{absent}");
    }
}
