//! Policies that between them have every key, also of each codec.

use unisono_compute::Simd;
use unisono_policy::Policy;

use crate::version_1;

/// A codec's description may go on, with keys that it has gained.
#[track_caller]
fn assert_means(name: &str, expected: &str) {
    let facts = Policy::read(&version_1(name), Simd::best()).unwrap().facts();
    for (key, value) in expected.trim().lines().map(|it| it.trim().split_once(": ").unwrap()) {
        let found = &facts.iter().find(|it| it.0 == key).expect(key).1;
        let has_grown =
            value.strip_suffix(')').is_some_and(|it| found.starts_with(&format!("{it},")));
        assert!(found == value || has_grown, "{key} is {found}, not {value}");
    }
}

#[test]
fn a_normal_policy_keeps_its_meaning() {
    let expected = r#"
        runtime.mode: normal
        pipeline.depth: 4
        buffer.pool_limit_bytes: 1048576
        autotune.enabled: false
        autotune.profile_min_bytes: 1024
        autotune.profile_max_bytes: 65536
        autotune.warmup: 1
        autotune.iterations: 2
        autotune.all_gather_algorithm: oneshot
        autotune.reduce_scatter_algorithm: twoshot
        autotune.all_reduce_algorithm: tripleshot
        normal.all_gather.threshold_bytes: 4096
        normal.all_gather.intra: sdp4bit(groupCount = 128, quantBits = 4, quantType = "Asymmetric", hadamard = true, subAdd = true, pipelineSize = 2)
        normal.reduce_scatter.intra: uncompressed
        normal.reduce_scatter.inter: taco(fp8Format = "E5M2", saturate = false, groupSize = 64, targetRange = 100.0, lambda = 0.001, fp8MaxValue = 200.0)
        normal.all_reduce.threshold_bytes: 0
        normal.all_reduce.intra: uncompressed
        normal.all_reduce.inter: zfp(rate = 8)
        normal.all_to_all.intra: dietgpu(probBits = 11)
        normal.all_to_all.inter: uncompressed
        normal.sendrecv.intra: zfp(rate = 4)
        normal.sendrecv.inter: dietgpu(probBits = 10)
    "#;
    assert_means("normal.toml", expected);
}

#[test]
fn a_training_policy_keeps_its_meaning_and_the_defaults_that_it_relies_on() {
    let expected = r#"
        runtime.mode: training
        pipeline.depth: auto
        buffer.pool_limit_bytes: none
        autotune.enabled: true
        autotune.all_gather_algorithm: auto
        autotune.all_reduce_algorithm: auto
        training.observation_iterations: 7
        training.classifier.data_parallel_size: 4
        training.classifier.tensor_parallel_size: 2
        training.classifier.pipeline_parallel_size: 3
        training.classifier.dp_strategy: fsdp
        training.classifier.sequence_parallel: true
        training.dp.all_gather.threshold_bytes: 8388608
        training.dp.all_gather.inter: sdp4bit(groupCount = 2048, quantBits = 8, quantType = "Symmetric", hadamard = false, subAdd = false, pipelineSize = 1)
        training.dp.reduce_scatter.inter: taco(fp8Format = "E4M3", saturate = true, groupSize = 128, targetRange = 448.0, lambda = 1e-6, fp8MaxValue = 448.0)
        training.dp.all_reduce.inter: zfp(rate = 5)
        training.tp.all_gather.inter: zfp(rate = 6)
        training.tp.reduce_scatter.inter: zfp(rate = 7)
        training.tp.all_reduce.inter: zfp(rate = 8)
        training.pp.sendrecv.forward.inter: zfp(rate = 9)
        training.pp.sendrecv.backward.inter: zfp(rate = 10)
    "#;
    assert_means("training.toml", expected);
}
