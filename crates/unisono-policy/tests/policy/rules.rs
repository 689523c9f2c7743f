//! Which codec each kind of call gets.

use std::sync::Arc;

use unisono_codec::{Configured, Parameters};
use unisono_policy::{Policy, Purpose};
use unisono_types::Collective::{self, AllGather, AllReduce, AllToAll, ReduceScatter, SendRecv};

use crate::{TRAINING, read, remarks};

fn codecs(policy: &Policy, collective: Collective) -> Option<[Option<&str>; 2]> {
    fn name(codec: &Option<Configured>) -> Option<&str> {
        codec.as_ref().map(|it| &*it.name)
    }
    policy.rule(Purpose::Normal, collective).map(|rule| [name(&rule.intra), name(&rule.inter)])
}

#[test]
fn a_missing_scope_inherits_the_default() {
    let policy = read(
        "[normal]
        all_gather = { default.compressor = 'zfp' }
        all_reduce = { default.compressor = 'zfp', inter.compressor = 'taco' }
        all_to_all = { default.compressor = 'zfp', intra.enabled = false }
        reduce_scatter = { default.enabled = false, intra.compressor = 'taco' }
        sendrecv = { inter = { enabled = false, compressor = 'zfp' } }",
    )
    .unwrap();
    assert_eq!(codecs(&policy, AllGather), Some([Some("zfp"), Some("zfp")]));
    assert_eq!(codecs(&policy, AllReduce), Some([Some("zfp"), Some("taco")]));
    assert_eq!(codecs(&policy, AllToAll), Some([None, Some("zfp")]));
    assert_eq!(codecs(&policy, ReduceScatter), Some([Some("taco"), None]));
    assert_eq!(codecs(&policy, SendRecv), None);
    let remark = "6: the codec of [normal.sendrecv.inter] has no effect: `enabled` is false";
    assert_eq!(remarks(&policy), [remark]);
}

#[test]
fn a_scope_of_its_own_inherits_no_parameters() {
    let policy = read(
        "[normal.all_reduce]
        default = { compressor = 'zfp', config.rate = 9 }
        intra = { compressor = 'zfp' }",
    )
    .unwrap();
    let rule = policy.rule(Purpose::Normal, AllReduce).unwrap().clone();
    assert_eq!(&*rule.intra.unwrap().description, "zfp(rate = 4)");
    assert_eq!(&*rule.inter.unwrap().description, "zfp(rate = 9)");
}

#[test]
fn a_default_that_nothing_inherits_is_reported() {
    let scopes = ["intra", "inter", "default"];
    let text = scopes.map(|it| format!("normal.sendrecv.{it}.compressor = 'zfp'\n")).concat();
    let remark = "3: [normal.sendrecv.default] has no effect: `intra` and `inter` are both given";
    assert_eq!(remarks(&read(text).unwrap()), [remark]);
}

#[test]
fn the_nearest_threshold_counts() {
    let threshold = |lines: &str| {
        let policy = read(format!("normal.sendrecv.default.compressor = 'zfp'\n{lines}")).unwrap();
        policy.rule(Purpose::Normal, SendRecv).unwrap().threshold_bytes
    };
    let general = "runtime.compression_threshold_bytes = 5";
    assert_eq!(threshold(""), 8 << 20);
    assert_eq!(threshold(general), 5);
    assert_eq!(threshold(&format!("{general}\nnormal.sendrecv.threshold_bytes = 0")), 0);
}

#[test]
fn each_training_table_makes_one_rule() {
    for (table, purpose, collective) in [
        ("dp.all_gather", Purpose::Data, AllGather),
        ("dp.reduce_scatter", Purpose::Data, ReduceScatter),
        ("dp.all_reduce", Purpose::Data, AllReduce),
        ("tp.all_gather", Purpose::Tensor, AllGather),
        ("tp.reduce_scatter", Purpose::Tensor, ReduceScatter),
        ("tp.all_reduce", Purpose::Tensor, AllReduce),
        ("pp.sendrecv.forward", Purpose::Forward, SendRecv),
        ("pp.sendrecv.backward", Purpose::Backward, SendRecv),
    ] {
        let policy = read(format!(
            "{TRAINING}[training.{table}.default]\ncompressor = 'zfp'\n\
             [normal.all_gather.default]\ncompressor = 'zfp'"
        ))
        .unwrap();
        let rules: Vec<_> = policy.rules().map(|it| (it.0, it.1)).collect();
        assert_eq!(rules, [(purpose, collective)]);
        assert_eq!(remarks(&policy), ["9: [normal.all_gather] has no effect in training mode"]);
    }
}

#[test]
fn a_registered_codec_needs_no_folder_and_its_remarks_find_their_line() {
    let make = |parameters: &mut Parameters| {
        parameters.flag("turbo", false)?;
        parameters.remark("turbo", "is for show");
        unisono_codec::factory("zfp").unwrap()(parameters)
    };
    unisono_codec::register("ours", Arc::new(make)).unwrap();
    let text = "[normal.sendrecv.inter]\ncompressor = 'ours'\nconfig.rate = 6\nconfig.turbo = true";
    let policy = read(text).unwrap();
    assert_eq!(codecs(&policy, SendRecv), Some([None, Some("ours")]));
    assert_eq!(remarks(&policy), ["4: `turbo` is for show"]);
}

#[test]
fn people_are_shown_what_results() {
    let policy = read(format!(
        "{TRAINING}[training.pp.sendrecv.forward]\nthreshold_bytes = 3072\ninter.compressor = 'zfp'
        [autotune]\nall_reduce_algorithm = 'twoshot'"
    ));
    let expected = "\
mode        training
job         dp 4 (sdp) x tp 2 x pp 3
roles       a tie waits for 5 iterations
algorithms  all-gather auto, reduce-scatter auto, all-reduce twoshot
depth       auto
tuning      256 KiB to 8 GiB; runs of each size: 3 to warm up, 10 timed
state limit none

training.pp.sendrecv.forward, from 3 KiB
  intra     uncompressed
  inter     zfp(rate = 4)";
    assert_eq!(policy.unwrap().to_string(), expected);
}
