//! Codecs that come from `library_path`.

use std::fs;
use std::process::Command;

use unisono_policy::Purpose;
use unisono_types::Collective;

use crate::{assert_refused, read, read_in, remarks};

/// Its fifth line names the codec, and `more` starts at the sixth.
fn file(name: &str, more: &str) -> String {
    format!(
        "[compressor_plugins]\ncompressors = ['{name}']\nlibrary_path = 'lib'\n\
         [normal.all_gather.inter]\ncompressor = '{name}'\n{more}"
    )
}

#[test]
fn a_plugin_is_found_beside_the_file_and_its_errors_have_lines() {
    let folder = tempfile::tempdir().unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/build-plugins");
    let built = Command::new(script).arg(folder.path().join("lib")).arg("codec-sample").status();
    assert!(built.unwrap().success());
    let read = |more| read_in(folder.path(), file("codec-sample", more));

    let policy = read("config.bytes = 3").unwrap();
    let rule = policy.rule(Purpose::Normal, Collective::AllGather).unwrap().clone();
    assert_eq!(
        &*rule.inter.unwrap().description,
        r#"codec-sample(bytes = 3, rounding = "nearest")"#
    );
    assert_refused(read("config.bytes = 2\nconfig.rounding = 'up'"), 7, &["nearest, zero"]);
    assert_refused(read("config.byte = 2"), 6, &["choose from bytes, rounding"]);
}

#[test]
fn the_folder_matters_only_when_a_plugin_is_needed() {
    assert_eq!(read(file("zfp", "")).unwrap().rules().count(), 1);
    assert_eq!(read(file("mine", "enabled = false")).unwrap().rules().count(), 0);
    assert_refused(read(file("mine", "")), 5, &["none of sdp4bit, taco", "lib/libmine.so"]);
    assert_refused(read(file("mine", "").replace("library_path", "#")), 5, &["`library_path`"]);
    assert_refused(read(file("mine", "").replace("compressors", "#")), 5, &["list a plugin"]);
}

#[test]
fn a_plugin_with_a_reserved_name_is_passed_over_with_a_remark() {
    let folder = tempfile::tempdir().unwrap();
    let read = || read_in(folder.path(), file("zfp", "")).unwrap();
    assert_eq!(remarks(&read()), [""; 0]);
    fs::create_dir(folder.path().join("lib")).unwrap();
    fs::write(folder.path().join("lib/libzfp.so"), "").unwrap();
    assert_eq!(
        remarks(&read()),
        ["2: libzfp.so is not loaded: a built-in or registered codec is called `zfp`"]
    );
}
