//! Whole files: COCCL's, our samples, and what editors make of them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use unisono_compute::Simd;
use unisono_policy::{Mode, Policy, Purpose};
use unisono_types::Collective;

use crate::{assert_refused, read};

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[test]
fn coccls_files_load_unchanged() {
    let folder = in_checkout("../shared/data/coccl");
    if !folder.is_dir() {
        return unisono_stand_ins::skip("there is no ../shared/data/coccl beside the checkout");
    }
    let [_, mixed, _, training] =
        [("normal-dietgpu", 5), ("normal-mixed", 2), ("training-taco", 4), ("training", 2)].map(
            |(name, rules)| {
                let policy =
                    Policy::read(&folder.join(format!("{name}.toml")), Simd::best()).unwrap();
                assert_eq!(policy.rules().count(), rules, "{name}");
                policy
            },
        );
    let rule = mixed.rule(Purpose::Normal, Collective::AllReduce).unwrap().clone();
    assert_eq!((mixed.depth, rule.threshold_bytes), (Some(4), 1 << 20));
    assert_eq!(&*rule.inter.unwrap().description, "zfp(rate = 8)");
    let weights = training.rule(Purpose::Data, Collective::AllGather).unwrap().clone();
    assert!(weights.intra.unwrap().description.contains("subAdd = true"));
}

#[test]
fn our_samples_load_without_remarks_and_show_every_codec_in_both_modes() {
    let mut shown = HashSet::new();
    for entry in fs::read_dir(in_checkout("examples/compression")).unwrap() {
        let policy = Policy::read(&entry.unwrap().path(), Simd::best()).unwrap();
        assert_eq!(policy.remarks, [""; 0]);
        let codecs = policy.rules().flat_map(|(.., rule)| rule.intra.iter().chain(&rule.inter));
        shown.extend(codecs.map(|codec| (policy.mode, codec.name.to_string())));
    }
    for name in ["sdp4bit", "taco", "zfp", "dietgpu"] {
        assert!(Mode::ALL.iter().all(|&mode| shown.contains(&(mode, name.into()))), "{name}");
    }
}

#[test]
fn files_saved_on_windows_are_the_same() {
    let text = "# Größe\n[normal.sendrecv.inter]\ncompressor = \"zfp\"\nconfig.rate = 8\n";
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<_> = text.chars().map(|c| c as u8).collect();
    for bytes in [marked.as_bytes(), &wide, &latin] {
        assert_eq!(read(bytes).unwrap().facts(), read(text).unwrap().facts());
    }
    assert_refused(read(marked.replace('8', "0")), 4, &["`rate` is 0"]);
    assert_refused(read(&wide[2..]), 1, &["not UTF-8"]);
}

#[test]
fn what_is_no_configuration_is_named() {
    let message = |path: &Path| Policy::read(path, Simd::best()).unwrap_err().to_string();
    let folder = tempfile::tempdir().unwrap();
    assert!(message(&folder.path().join("absent.toml")).contains("absent.toml: No such file"));
    assert!(message(folder.path()).contains("Is a directory"));
    assert!(read(vec![b'#'; 2 << 20]).unwrap_err().to_string().contains("is over"));
}
