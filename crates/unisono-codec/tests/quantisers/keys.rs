//! Defaults, refusals and remarks.

use unisono_codec::Memory;

use crate::common::{Coder, configure};

#[test]
fn the_defaults_are_those_of_coccl() {
    for (line, description) in [
        (
            "sdp4bit",
            "sdp4bit(groupCount = 2048, quantBits = 8, quantType = \"Symmetric\", \
             hadamard = false, subAdd = false, pipelineSize = 1)",
        ),
        (
            "taco",
            "taco(fp8Format = \"E4M3\", saturate = true, groupSize = 128, targetRange = 448.0, \
             lambda = 1e-6, fp8MaxValue = 448.0)",
        ),
    ] {
        assert_eq!(&*configure(line, None).unwrap().description, description);
    }
}

#[test]
fn a_bad_value_is_refused_with_its_key_and_what_would_do() {
    for (line, key, advice) in [
        ("sdp4bit groupCount=0", "groupCount", "from 1 to"),
        ("sdp4bit quantBits=5", "quantBits", "one of 8, 4"),
        ("sdp4bit quantType=Centred", "quantType", "Symmetric, Asymmetric"),
        ("sdp4bit hadamard=1", "hadamard", "true or false"),
        ("sdp4bit pipelineSize=0", "pipelineSize", "from 1 to"),
        ("taco fp8Format=E3M4", "fp8Format", "E4M3, E5M2"),
        ("taco groupSize=100", "groupSize", "128, 32, 64, 256, 512"),
        ("taco targetRange=0", "targetRange", "from 1.0 to"),
        ("taco lambda=nan", "lambda", "from 0.0 to"),
        ("taco fp8MaxValue=-1", "fp8MaxValue", "from 0.0 to"),
    ] {
        let refusal = configure(line, None).unwrap_err();
        assert_eq!(refusal.key.as_deref(), Some(key));
        assert!(refusal.error.to_string().contains(advice), "{}", refusal.error);
    }
}

#[test]
fn a_key_that_does_not_do_what_it_says_gets_a_remark() {
    for (line, expected) in [
        ("sdp4bit groupCount=100 subAdd=true pipelineSize=2", None),
        ("sdp4bit groupCount=8193", Some("`groupCount` acts as 8192")),
        ("sdp4bit groupCount=100 hadamard=true", Some("`groupCount` acts as 128")),
        ("sdp4bit pipelineSize=2", Some("`pipelineSize` has no effect")),
        ("taco", None),
        ("taco saturate=false", Some("`saturate` has no effect")),
        ("taco targetRange=500 saturate=true", Some("`targetRange` is above 448")),
        ("taco targetRange=500 fp8Format=E5M2", None),
    ] {
        match (&*configure(line, None).unwrap().remarks, expected) {
            ([], None) => {}
            ([(_, remark)], Some(start)) if remark.starts_with(start) => {}
            (remarks, _) => panic!("{line}: {remarks:?}"),
        }
    }
}

#[test]
fn a_key_acts_as_it_is_said_to() {
    let values: Vec<_> = (0..8192u16).map(f32::from).collect();
    for (line, same) in [
        ("sdp4bit groupCount=2147483647", "sdp4bit groupCount=8192"),
        ("sdp4bit groupCount=100 hadamard=true", "sdp4bit groupCount=128 hadamard=true"),
        ("taco fp8Format=E5M2 fp8MaxValue=0", "taco fp8Format=E5M2 fp8MaxValue=57344"),
    ] {
        let encode = |line| Coder::best(line, values.len()).encode(&values);
        assert!(encode(line) == encode(same), "{line}");
    }
}

#[test]
fn only_differences_need_memory() {
    let memory = |line| configure(line, None).unwrap().codec.memory();
    assert_eq!(memory("sdp4bit subAdd=true pipelineSize=3"), Memory::new(1, 3));
    assert_eq!(memory("sdp4bit pipelineSize=3"), Memory::NONE);
    assert_eq!(memory("taco"), Memory::NONE);
}
