//! Codecs in C, built as a user would build them.

#[path = "../emulator/mod.rs"]
mod emulator;
mod probe;
mod sample;

use unisono_codec::conformance::{Check, Verdict};
use unisono_codec::{Configured, Factory, Format, Refusal, Value};
use unisono_types::DataType;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn configure(make: &Factory, given: &[(&str, Value)]) -> Result<Configured, Refusal> {
    let given = given.iter().map(|(key, value)| (key.to_string(), value.clone()));
    Configured::new("tested", make, given.collect(), None)
}

#[track_caller]
fn assert_conforms(configured: &Configured, data_type: DataType) {
    let format = Format::new(configured, data_type).unwrap();
    for check in Check::ALL {
        let verdict = check.run(&format);
        assert!(!matches!(verdict, Verdict::Failed(_)), "{configured:?}, {check}: {verdict:?}");
    }
}
