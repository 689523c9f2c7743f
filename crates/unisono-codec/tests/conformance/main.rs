//! The checks pass sound codecs, and each one fails codecs that deserve it.

mod faulty;

use unisono_codec::Value::{self, Flag, Integer, Text};
use unisono_codec::conformance::{Check, Verdict, measure};
use unisono_codec::{Configured, Format, factory};
use unisono_compute::Simd;
use unisono_types::DataType;

use self::faulty::{Fault, faulty};

fn built_in(name: &str, given: &[(&str, Value)], data_type: DataType) -> Format {
    let given = given.iter().map(|(key, value)| (key.to_string(), value.clone())).collect();
    let configured = Configured::new(name, &factory(name).unwrap(), given, Some(Simd::best()));
    Format::new(&configured.unwrap(), data_type).unwrap()
}

#[test]
fn a_sound_codec_passes_every_check() {
    let format = faulty(Fault::None);
    for check in Check::ALL {
        assert_eq!(check.run(&format), Verdict::Passed, "{check}");
    }
}

#[test]
fn each_check_finds_its_faults() {
    let cases = [
        (Check::Lengths, Fault::WritesLess, "its length is fixed"),
        (Check::Lengths, Fault::ClaimsMore, "having promised"),
        (Check::Lengths, Fault::AsksForTooMuch, "it asks for"),
        (Check::Bounds, Fault::OverrunsBytes, "encoding wrote outside the bytes"),
        (Check::Bounds, Fault::UnderrunsValues, "decoding wrote outside the values"),
        (Check::Determinism, Fault::LeavesAByte, "other bytes"),
        (Check::Determinism, Fault::CountsCalls, "other bytes"),
        (Check::AnyCount, Fault::LosesAnOddTail, "31 normal values: the error is"),
        (Check::NonFinite, Fault::ZeroesNan, "NaN at 0 of 1 normal values: it became 0"),
        (Check::NonFinite, Fault::ClampsInfinity, "inf at 0"),
        (Check::ErrorBound, Fault::Boasts, "offset values: the error is"),
        (Check::ErrorBound, Fault::PromisesNothing, "is inf"),
        (Check::Lossless, Fault::DropsSignOfZero, "zero values: value"),
        (Check::DecodeAndAdd, Fault::SubtractsInstead, "sum 0 is"),
        (Check::DecodeAndAdd, Fault::ForgetsWhenAdding, "other memory"),
        (Check::Memory, Fault::RemembersNan, "after a NaN"),
        (Check::Damage, Fault::TrustsItsTag, "it panicked: a bad tag"),
        (Check::Damage, Fault::StraysOnABadTag, "outside the memory"),
    ];
    for (check, fault, words) in cases {
        let verdict = check.run(&faulty(fault));
        let is_found = matches!(&verdict, Verdict::Failed(why) if why.contains(words));
        assert!(is_found, "{check} says {verdict:?} of {fault:?}");
    }
    assert!(Check::ALL.iter().all(|check| cases.iter().any(|case| case.0 == *check)));
}

#[test]
fn what_a_codec_does_not_claim_is_not_checked() {
    let skipped = |format: Format| {
        let checks = [Check::Lossless, Check::DecodeAndAdd, Check::Memory];
        checks.map(|check| check.run(&format) == Verdict::Inapplicable)
    };
    assert_eq!(skipped(built_in("taco", &[], DataType::Bf16)), [true, false, true]);
    assert_eq!(skipped(built_in("dietgpu", &[], DataType::Bf16)), [false, true, true]);
}

#[test]
fn the_built_in_codecs_conform() {
    let gradients =
        [("quantBits", Integer(4)), ("groupCount", Integer(128)), ("hadamard", Flag(true))];
    let weights = [("quantType", Text("Asymmetric".into())), ("subAdd", Flag(true))];
    let mut failures = Vec::new();
    for format in [
        built_in("sdp4bit", &gradients, DataType::F32),
        built_in("sdp4bit", &weights, DataType::F32),
        built_in("taco", &[], DataType::F32),
        built_in("zfp", &[("rate", Integer(8))], DataType::F32),
        built_in("dietgpu", &[], DataType::F32),
        built_in("dietgpu", &[], DataType::F16),
        built_in("dietgpu", &[], DataType::Bf16),
    ] {
        for check in Check::ALL {
            if let Verdict::Failed(why) = check.run(&format) {
                failures
                    .push(format!("{:?} {}, {check}: {why}", format.configured, format.data_type));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn ratio_and_error_are_those_that_theory_gives() {
    // More than one frame, and a block that is not full.
    let bytes = (4 << 20) + 4002;
    let taco = measure(&built_in("taco", &[], DataType::F32), bytes, Simd::best()).unwrap();
    assert_eq!(taco.bytes, bytes - 2);
    assert!((taco.ratio - 512.0 / 136.0).abs() < 0.02, "{taco:?}");
    assert!((6e-4..8e-4).contains(&taco.squared_error), "{taco:?}");
    assert!((0.05..0.5).contains(&taco.max_error), "{taco:?}");

    let exact = measure(&built_in("dietgpu", &[], DataType::Bf16), 1 << 20, Simd::best()).unwrap();
    assert!((0.66..0.70).contains(&exact.ratio.recip()), "{exact:?}");
    // Exact only if each run starts with fresh memory.
    let remembering = measure(&faulty(Fault::None), 1 << 16, Simd::best()).unwrap();
    assert_eq!([exact.max_error, exact.squared_error, remembering.max_error], [0.0; 3]);
}

#[test]
fn a_size_that_cannot_be_measured_is_an_error() {
    let error = |bytes| measure(&faulty(Fault::None), bytes, Simd::best()).unwrap_err().to_string();
    assert_eq!(error(3), "3 bytes hold no f32");
    assert!(error(usize::MAX).contains("cannot hold"));
}
