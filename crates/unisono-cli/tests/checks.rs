//! `unisono codec check` and `unisono config check`, with the plugin that the guide builds.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::Folder;
use serde_json::Value;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// All the guide's code in that language.
fn from_guide(language: &str) -> String {
    let guide = fs::read_to_string(format!("{CHECKOUT}/docs/codec-plugins.md")).unwrap();
    guide.split("```").filter_map(|it| it.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn build_plugin(folder: &Path, source: &str) {
    fs::write(folder.join("steps.c"), source).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args("-O2 -ffp-contract=off -shared -fPIC steps.c -o libsteps.so -lm".split(' '));
    compiler.arg(format!("-I{CHECKOUT}/plugins/include")).current_dir(folder);
    assert!(compiler.status().unwrap().success());
}

#[test]
fn the_guides_plugin_conforms_and_compresses_a_call() {
    let folder = Folder::new();
    let run = |arguments| folder.run(arguments);
    build_plugin(folder.path(), &from_guide("c"));
    let checked = run("codec check libsteps.so step=0.01 --size 1M --json").succeeded();
    let measured = &serde_json::from_str::<Value>(&checked).unwrap()["measured"];
    assert!((1.99..=2.0).contains(&measured["ratio"].as_f64().unwrap()), "{checked}");
    assert!((0.004..0.0051).contains(&measured["max_error"].as_f64().unwrap()), "{checked}");

    let rules = from_guide("toml").replace(".inter]", ".default]");
    fs::write(folder.path().join("job.toml"), format!("autotune.enabled = false\n{rules}"))
        .unwrap();
    assert!(run("config check job.toml").succeeded().contains("steps(step = 0.01)"));
    let table = run("bench all-gather -t 2 --config job.toml --sizes 8M -n 1 -w 0").succeeded();
    assert!(table.contains("oneshot/steps"), "{table}");

    run("codec check libsteps.so stride=1").failed_saying("unknown key `stride`");
    run("codec check libsteps.so -d f16").failed_saying("steps is not for f16; choose from f32");
}

#[test]
fn a_plugin_that_hides_nans_fails_that_check_alone() {
    let folder = Folder::new();
    build_plugin(folder.path(), &from_guide("c").replace("? NAN :", "? 0 :"));
    let finished = folder.run("codec check libsteps.so").failed_saying("fails 1 of");
    assert!(finished.stdout.contains("non-finite      failed"), "{}", finished.stdout);
    assert!(!finished.stdout.contains("GB/s"), "{}", finished.stdout);
}

#[test]
fn a_misspelt_key_gets_its_line_and_the_choices() {
    let folder = Folder::new();
    fs::write(folder.path().join("job.toml"), "\u{feff}[pipeline]\r\ndept = 2\r\n").unwrap();
    for command in ["config check", "bench all-reduce --config"] {
        folder
            .run(&format!("{command} job.toml"))
            .failed_saying("job.toml, line 2: unknown key `dept`")
            .failed_saying("Choose from depth");
    }
    folder.run("codec check sdp8bit").failed_saying("choose from sdp4bit, taco");
}
