//! A slip is an error with its line and the valid choices.

use crate::{TRAINING, assert_refused, read};

const SCOPE: &str = "[normal.all_reduce.default]\n";

#[test]
fn a_misspelt_key_is_refused_at_every_level() {
    for (text, meant) in [
        ("[runtme]", "runtime"),
        ("runtime.mod = 'normal'", "mode"),
        ("compressor_plugins.library_paht = '.'", "library_path"),
        ("pipeline.Depth = 1", "depth"),
        ("buffer.pool_limit = 1", "pool_limit_bytes"),
        ("autotune.warm_up = 1", "warmup"),
        ("[normal.allreduce.default]", "all_reduce"),
        ("[normal.all_reduce.defualt]", "default"),
        ("normal.all_reduce.intra.enable = false", "enabled"),
        ("training.observation_iteration = 3", "observation_iterations"),
        ("[training.tp.all-gather]", "all_gather"),
        ("[training.pp.send_recv]", "sendrecv"),
        ("[training.pp.sendrecv.forwards]", "forward"),
    ] {
        assert_refused(read(format!("# A job\n\n{text}")), 3, &[&format!("mean `{meant}`?")]);
    }
    assert_refused(read(format!("{TRAINING}strategy = 'ddp'")), 7, &["dp_strategy"]);
    let choices = "in [training.dp]; choose from all_gather, reduce_scatter, all_reduce";
    assert_refused(read("[training.dp.broadcast]"), 1, &[choices]);
}

#[test]
fn a_bad_value_is_refused_with_what_would_do() {
    for (text, expected) in [
        ("runtime.mode = 'train'", r#"one of "normal", "training", not 'train'"#),
        ("runtime.compression_threshold_bytes = '8MiB'", "without quotes or unit"),
        ("runtime.compression_threshold_bytes = -1", "not -1"),
        ("runtime = 3", "takes a table"),
        ("[[normal]]", "takes a table, not a list"),
        ("pipeline.depth = 0", r#"from 1 to 16 or "auto""#),
        ("pipeline.depth = 17", "not 17"),
        ("buffer.legacy_block_bytes = 1.5", "whole number of bytes"),
        ("autotune.enabled = 'yes'", "true or false"),
        ("autotune.iterations = 0", "from 1 to"),
        ("autotune.profile_min_bytes = 0", "from 1 up"),
        ("autotune = { profile_min_bytes = 9, profile_max_bytes = 8 }", "at least"),
        ("autotune.all_gather_algorithm = 'tripleshot'", r#""auto", "oneshot", "twoshot", not"#),
        ("compressor_plugins.compressors = 'zfp'", "a list"),
        ("compressor_plugins.compressors = ['../zfp']", "letters, digits"),
        ("version = 0", "from 1 up"),
        ("version = '1'", "without quotes"),
        ("```toml", "```toml` is not valid TOML"),
        ("runtime.mode =\u{a0}'normal'", "no-break space"),
    ] {
        assert_refused(read(format!("\n{text}\n")), 2, &[expected]);
    }
    assert_refused(read(format!("{TRAINING}dp_strategy = 'zero'")), 7, &["\"fsdp\""]);
}

#[test]
fn a_later_version_is_refused_before_its_keys_are() {
    assert_refused(read("novelty = 1\nversion = 2"), 2, &["version 2", "upgrade Unisono"]);
}

#[test]
fn a_codecs_complaint_reaches_the_line_of_its_key() {
    let with = |line| read(format!("{SCOPE}compressor = 'zfp'\n\nconfig.{line}"));
    assert_refused(with("rate = 65"), 4, &["`rate` is 65", "from 1 to 64"]);
    assert_refused(with("rat = 8"), 4, &["`rat`", "choose from rate"]);
    assert_refused(with("rate = [8]"), 4, &["not a list"]);
    let unused = format!("{SCOPE}enabled = false\ncompressor = 'zfp'\nconfig.rate = 0");
    assert_refused(read(unused), 4, &["`rate` is 0"]);
}

#[test]
fn nothing_that_looks_like_compression_silently_goes_without() {
    assert_refused(read(format!("{SCOPE}compressor = 'sdp4bits'")), 2, &["`sdp4bit`?", "taco"]);
    assert_refused(read(format!("\n{SCOPE}enabled = true")), 2, &["`compressor`", "zfp"]);
    assert_refused(read("\n[normal.sendrecv.intra.config]\nrate = 8"), 2, &["`compressor`"]);
    assert_refused(
        read("[normal.sendrecv]\ncompressor = 'zfp'"),
        2,
        &["[normal.sendrecv.default]"],
    );
    assert_refused(read("[normal.sendrecv]\nthreshold_bytes = 0"), 1, &["has no scope"]);
    assert_refused(read("# To do\n"), 1, &["sets nothing"]);
}

#[test]
fn training_needs_its_mode_its_sizes_and_a_rule() {
    let rule = "[training.dp.all_reduce.default]\ncompressor = 'zfp'\n";
    assert_refused(read(format!("\n{rule}")), 2, &["mode = \"training\""]);
    assert_refused(read(format!("runtime.mode = 'training'\n{rule}")), 2, &["data_parallel_size"]);
    let incomplete = TRAINING.replace("tensor_parallel_size = 2\n", "") + rule;
    assert_refused(read(incomplete), 3, &["needs `tensor_parallel_size`"]);
    assert_refused(read(TRAINING.replace("= 2", "= 0") + rule), 5, &["from 1 to"]);
    assert_refused(read(format!("{TRAINING}{SCOPE}compressor = 'zfp'")), 3, &["needs a policy"]);
}
