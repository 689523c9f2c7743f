//! `unisono config check` and `unisono codec check`.

#[allow(dead_code)]
mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use self::common::{Finished, finish, unisono};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn run_in(folder: impl AsRef<Path>, arguments: &str) -> Finished {
    finish(unisono(arguments).current_dir(folder).spawn())
}

fn run(arguments: &str) -> Finished {
    run_in(CHECKOUT, arguments)
}

/// Builds the sample plugin as `libmine.so`, with `from` replaced in its source.
fn build_plugin(folder: &Path, from: &str, to: &str) {
    let source = fs::read_to_string(format!("{CHECKOUT}/plugins/codec-sample/sample.c")).unwrap();
    assert!(source.contains(from));
    fs::write(folder.join("mine.c"), source.replace(from, to)).unwrap();
    let status = Command::new("cc")
        .args(["include", "codec-sample"].map(|it| format!("-I{CHECKOUT}/plugins/{it}")))
        .args("-O1 -shared -fPIC mine.c -o libmine.so -lm".split(' '))
        .current_dir(folder)
        .status();
    assert!(status.unwrap().success());
}

#[test]
fn a_sound_file_shows_its_policy_and_remarks() {
    let shown = run("config check examples/compression/normal-zfp.toml").succeeded();
    let rule =
        "normal.sendrecv, from 256 KiB\n  intra     uncompressed\n  inter     zfp(rate = 16)\n";
    assert!(shown.starts_with("mode        normal\n") && shown.ends_with(rule), "{shown}");

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("job.toml"), "[buffer]\nlegacy_block_bytes = 1").unwrap();
    let shown = run_in(&folder, "config check job.toml").succeeded();
    assert!(shown.contains("job.toml, line 2: `legacy_block_bytes` has no effect"), "{shown}");
}

#[test]
fn a_faulty_file_exits_with_1() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("job.toml"), "[pipeline]\ndept = 4").unwrap();
    for (file, words) in [("job.toml", "job.toml, line 2: unknown key"), ("no.toml", "cannot read")]
    {
        let finished = run_in(&folder, &format!("config check {file}")).failed_saying(words);
        assert_eq!((finished.code, &*finished.stdout), (Some(1), ""));
    }
}

#[test]
fn a_built_in_codec_is_checked_and_measured() {
    let parameters = "quantBits=4 groupCount=128 hadamard=true quantType=symmetric";
    let shown = run(&format!("codec check sdp4bit {parameters} --size 1M --json")).succeeded();
    let report: Value = serde_json::from_str(&shown).unwrap();
    assert_eq!((&report["type"], &report["faults"]), (&json!("f32"), &json!({})));
    assert_eq!(report["checks"]["error-bound"], "passed");
    assert_eq!(report["checks"]["lossless"], "inapplicable");
    let measured = |key: &str| report["measured"][key].as_f64().unwrap();
    assert_eq!(measured("bytes"), 1_048_576.0);
    assert!((7.4..7.53).contains(&measured("ratio")), "{shown}");
    assert!((0.01..0.015).contains(&measured("squared_error")), "{shown}");

    let shown = run("codec check dietgpu --type bf16 --size 64KiB").succeeded();
    for words in [" on bf16\n", "lossless        passed\n", "65536 bytes", "plain copy"] {
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn a_plugin_works_in_both_commands() {
    let folder = tempfile::tempdir().unwrap();
    build_plugin(folder.path(), "", "");
    let shown = run_in(&folder, "codec check libmine.so bytes=3 --size 64K").succeeded();
    assert!(shown.starts_with("mine(bytes = 3, rounding = \"nearest\") on f32\n"), "{shown}");
    assert!(shown.contains("ratio           1.33"), "{shown}");
    run_in(&folder, "codec check libmine.so -d f16").failed_saying("not for f16; choose from f32");

    let file = "compressor_plugins = { compressors = ['mine'], library_path = '.' }\n\
                normal.sendrecv.inter.compressor = 'mine'";
    fs::write(folder.path().join("job.toml"), file).unwrap();
    assert!(run_in(&folder, "config check job.toml").succeeded().contains("mine(bytes = 2"));
}

#[test]
fn a_faulty_codec_exits_with_1_and_is_not_measured() {
    let folder = tempfile::tempdir().unwrap();
    build_plugin(folder.path(), "? QUIET_NAN :", "? 0 :");
    let failed = run_in(&folder, "codec check libmine.so").failed_saying("mine fails 1 of 10");
    assert!(failed.stdout.contains("non-finite      failed: NaN at 0"), "{}", failed.stdout);
    assert_eq!(failed.code, Some(1));

    let failed = run_in(&folder, "codec check libmine.so --json").failed_saying("mine fails");
    let report: Value = serde_json::from_str(&failed.stdout).unwrap();
    assert!(report["faults"]["non-finite"].is_string() && report["measured"].is_null());
}

#[test]
fn bad_arguments_are_named() {
    for (arguments, words) in [
        ("zpf", "choose from sdp4bit, taco, zfp, dietgpu"),
        ("absent.so", "absent.so is unusable"),
        ("zfp rate", "KEY=VALUE"),
        ("zfp rate=0", "from 1 to 64"),
        ("zfp rte=8", "choose from rate"),
        ("zfp rate=8 rate=9", "`rate` is given twice"),
        ("zfp --type i32", "not for i32; choose from f32, f16, bf16"),
        ("zfp --size 1X", "K, M or G"),
        ("taco --size 1", "hold no f32"),
    ] {
        run(&format!("codec check {arguments}")).failed_saying(words);
    }
}
