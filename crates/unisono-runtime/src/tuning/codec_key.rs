//! How a stored tuning names a codec.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use unisono_codec::{Configured, Value};

/// It leaves out what is at its default, so it stays the same when the codec gains a parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CodecKey {
    name: String,
    config: BTreeMap<String, serde_json::Value>,
}

impl CodecKey {
    pub(super) fn of(codec: &Configured) -> Self {
        let config = codec.changed.iter().map(|(key, value)| (key.clone(), as_json(value)));
        Self { name: codec.name.to_string(), config: config.collect() }
    }
}

fn as_json(value: &Value) -> serde_json::Value {
    match *value {
        Value::Flag(flag) => flag.into(),
        Value::Integer(integer) => integer.into(),
        Value::Number(number) if number.is_finite() => number.into(),
        Value::Number(_) => value.to_string().into(),
        Value::Text(ref text) => text.as_str().into(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use unisono_codec::{Factory, Parameters, factory};

    use super::*;

    /// That of a zfp with one more parameter.
    fn grown(given: &[(&str, Value)]) -> CodecKey {
        let make: Factory = Arc::new(|parameters: &mut Parameters| {
            parameters.number("bias", 0.0..=f64::INFINITY, 1.0)?;
            factory("zfp").unwrap()(parameters)
        });
        let given = given.iter().map(|(key, value)| ((*key).into(), value.clone())).collect();
        CodecKey::of(&Configured::new("zfp", &make, given, None).unwrap())
    }

    #[test]
    fn a_new_parameter_matters_only_off_its_default() {
        let stored = serde_json::from_str(r#"{"name": "zfp", "config": {"rate": 8}}"#).unwrap();
        let rate = || ("rate", Value::Integer(8));
        assert_eq!(grown(&[rate()]), stored);
        assert_eq!(grown(&[rate(), ("bias", Value::Integer(1))]), stored);
        assert_ne!(grown(&[rate(), ("bias", Value::Integer(2))]), stored);
        assert_ne!(grown(&[]), stored);
    }

    #[test]
    fn any_number_survives_the_file() {
        let mut dice = fastrand::Rng::with_seed(1);
        for bias in (0..200).map(|_| dice.f64() * 1e-7).chain([f64::INFINITY]) {
            let key = grown(&[("bias", Value::Number(bias))]);
            let text = serde_json::to_string(&key).unwrap();
            assert_eq!(serde_json::from_str::<CodecKey>(&text).unwrap(), key);
        }
    }
}
