//! The emulator passes a right source, and finds the mistakes that a GPU would punish.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use unisono_codec::{BLOCK_LEN, Configured, Values};
use unisono_types::DataType;

use crate::emulator::{assert_gpu_source_compiles, assert_gpu_source_matches};
use crate::toys::{Trimmed, halves, trimmed};

#[test]
fn right_sources_match_the_host() {
    let values: Vec<_> = (0..2 * BLOCK_LEN).map(|index| (index as f32).sin()).collect();
    let ranges = [0..1, 0..77, 77..154, 0..BLOCK_LEN, BLOCK_LEN..2 * BLOCK_LEN];
    assert_gpu_source_matches(&halves(), &ranges.clone().map(|it| Values::F32(&values[it])));
    let values: Vec<_> = values.into_iter().map(half::bf16::from_f32).collect();
    assert_gpu_source_matches(&trimmed(), &ranges.map(|it| Values::Bf16(&values[it])));
    assert_gpu_source_compiles(&trimmed(), DataType::Bf16);
}

#[test]
fn mistakes_are_found() {
    for (right, wrong, complaint) in [
        ("sync_warp();", "", "outside its buffers"),
        ("warp_max(len)", "lane_index() == 5 ? len : warp_max(len)", "lanes diverge"),
        ("bytes[len - 1 - at] : 0", "bytes[len - 1 - at] : 1", "decoding"),
    ] {
        let codec = Arc::new(Trimmed(Trimmed::default().0.replace(right, wrong)));
        let values = [1.0, 2.0, 3.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
        let check = || {
            assert_gpu_source_matches(&Configured { codec, ..trimmed() }, &[Values::F32(&values)]);
        };
        let message = catch_unwind(AssertUnwindSafe(check)).unwrap_err();
        let message = message.downcast_ref::<String>().unwrap();
        assert!(message.contains(complaint), "{message}");
    }
}
