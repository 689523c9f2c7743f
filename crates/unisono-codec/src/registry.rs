//! Finds codecs by name, and configures them.

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

use unisono_compute::Simd;
use unisono_types::{Error, Result};

use crate::pinned::Pinned;
use crate::{Codec, Parameters, Value};

/// Makes a codec from its parameters.
pub type Factory = Arc<dyn Fn(&mut Parameters) -> Result<Box<dyn Codec>> + Send + Sync>;

type BuiltIn = fn(&mut Parameters) -> Result<Box<dyn Codec>>;

const BUILT_IN: &[(&str, BuiltIn)] = &[
    ("sdp4bit", crate::sdp4bit::configure),
    ("taco", crate::taco::configure),
    ("zfp", crate::zfp::configure),
    ("dietgpu", crate::ans::configure),
    #[cfg(test)]
    ("later", crate::zfp::configure),
];

/// The built-in codecs of the first release, which COCCL's files list as plugins. Users' codecs may
/// have any other name, so this never grows, and a later built-in one gives way to them.
const RESERVED: [&str; 4] = ["sdp4bit", "taco", "zfp", "dietgpu"];

static REGISTERED: RwLock<Vec<(String, Factory)>> = RwLock::new(Vec::new());

/// Gives `name` to a codec of the program's own, for policies that are read from now on.
pub fn register(name: &str, make: Factory) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if name.is_empty() || !name.chars().all(is_plain) {
        let message = format!("`{name}` is no name for a codec: use letters, digits, _ and -");
        return Err(Error::invalid_argument(message));
    }
    let mut registered = REGISTERED.write().unwrap_or_else(PoisonError::into_inner);
    if RESERVED.contains(&name) || registered.iter().any(|it| it.0 == name) {
        return Err(Error::invalid_argument(format!("there is a codec `{name}` already")));
    }
    registered.push((name.into(), make));
    Ok(())
}

/// The names of the built-in codecs, and then of the registered ones.
pub fn names() -> Vec<String> {
    let registered = REGISTERED.read().unwrap_or_else(PoisonError::into_inner);
    let own = registered.iter().map(|it| it.0.as_str()).filter(|it| built_in(it).is_none());
    BUILT_IN.iter().map(|it| it.0).chain(own).map(String::from).collect()
}

/// The registered or built-in codec of this name.
pub fn factory(name: &str) -> Option<Factory> {
    registered(name).or_else(|| built_in(name))
}

/// The same, if it is used even where a plugin has its name.
pub fn factory_before_plugins(name: &str) -> Option<Factory> {
    if RESERVED.contains(&name) { built_in(name) } else { registered(name) }
}

fn built_in(name: &str) -> Option<Factory> {
    BUILT_IN.iter().find(|it| it.0 == name).map(|it| Arc::new(it.1) as Factory)
}

fn registered(name: &str) -> Option<Factory> {
    let registered = REGISTERED.read().unwrap_or_else(PoisonError::into_inner);
    registered.iter().find(|it| it.0 == name).map(|it| it.1.clone())
}

/// A codec that is ready for use. Two are equal if their descriptions are.
#[derive(Clone)]
pub struct Configured {
    /// What it answers to.
    pub name: Arc<str>,
    /// The name and every parameter, also those left at their defaults.
    pub description: Arc<str>,
    /// The parameters that are not at their defaults. A codec that gains a key leaves these alone.
    pub changed: Arc<[(String, Value)]>,
    /// What the user should know about some of its keys: each key, and a sentence.
    pub remarks: Arc<[(String, String)]>,
    /// The codec.
    pub codec: Arc<dyn Codec>,
}

/// Why a codec could not be configured.
#[derive(Debug)]
pub struct Refusal {
    /// The key at fault, if there is one.
    pub key: Option<String>,
    /// What is wrong, and what would do.
    pub error: Error,
}

impl Configured {
    /// A built-in codec uses the instructions of `simd`, or its plain reference for `None`.
    pub fn new(
        name: &str,
        make: &Factory,
        given: Vec<(String, Value)>,
        simd: Option<Simd>,
    ) -> Result<Self, Refusal> {
        let simd = simd.map(|simd| if simd.is_available() { simd } else { Simd::best() });
        let mut parameters = Parameters {
            given,
            resolved: Vec::new(),
            changed: Vec::new(),
            culprit: None,
            remarks: Vec::new(),
            simd,
        };
        let unusable = |cause: Error| cause.about(format_args!("the codec {name} is unusable"));
        let made = make(&mut parameters).and_then(|codec| Pinned::new(codec).map_err(unusable));
        let Parameters { given, resolved, changed, culprit, remarks, .. } = parameters;
        let codec = made.map_err(|error| Refusal { key: culprit, error })?;

        let keys: Vec<_> = resolved.iter().map(|(key, _)| key.as_str()).collect();
        if let Some((key, _)) = given.iter().find(|(key, _)| !keys.contains(&key.as_str())) {
            let message = match keys.join(", ") {
                none if none.is_empty() => format!("unknown key `{key}`; {name} has no keys"),
                keys => format!("unknown key `{key}` for {name}; choose from {keys}"),
            };
            return Err(Refusal {
                key: Some(key.clone()),
                error: Error::invalid_argument(message),
            });
        }
        let settings: Vec<_> = resolved.iter().map(|(key, it)| format!("{key} = {it}")).collect();
        Ok(Self {
            name: name.into(),
            description: format!("{name}({})", settings.join(", ")).into(),
            changed: changed.into(),
            remarks: remarks.into(),
            codec: Arc::new(codec),
        })
    }
}

impl PartialEq for Configured {
    fn eq(&self, other: &Self) -> bool {
        self.description == other.description
    }
}

impl fmt::Debug for Configured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_built_in_codecs_keep_their_names() {
        for name in ["sdp4bit", "taco", "zfp", "dietgpu"] {
            assert!(factory_before_plugins(name).is_some(), "{name}");
            assert!(register(name, Arc::new(crate::ans::configure)).is_err(), "{name}");
        }
    }

    #[test]
    fn a_later_built_in_codec_gives_way_to_a_users() {
        let describe = |make: Option<Factory>| {
            Configured::new("later", &make.unwrap(), Vec::new(), None).unwrap().description
        };
        assert_eq!(&*describe(factory("later")), "later(rate = 4)");
        assert!(factory_before_plugins("later").is_none());

        register("later", Arc::new(crate::ans::configure)).unwrap();
        assert_eq!(&*describe(factory("later")), "later(probBits = 10)");
        assert_eq!(&*describe(factory_before_plugins("later")), "later(probBits = 10)");
        assert_eq!(names().iter().filter(|it| *it == "later").count(), 1);
    }
}
