//! The settings that bear on how calls are compressed and tuned, and the files that they name.

use std::path::Path;
use std::sync::Arc;

use unisono_compute::Simd;
use unisono_observe::log;
use unisono_policy::{Policy, Role};
use unisono_types::{Error, Result};

use super::{File, Setter, or_auto};
use crate::{Tuner, Tuning};

pub(super) const SETTERS: &[(&str, Setter)] = &[
    ("config", |it, text| File::named(text).map(|file| it.choices.config = file)),
    ("role", |it, text| parse_role(text).map(|role| it.choices.role = role)),
    ("tuning", |it, text| it.choices.set_tuning(text)),
];

#[derive(Clone, Default)]
pub(crate) struct ChoiceSettings {
    config: Option<File<Policy>>,
    /// `None` leaves it to be found, and `Some(None)` is no role.
    pub(crate) role: Option<Option<Role>>,
    pub(crate) measuring: Measuring,
    stored: Option<File<Tuning>>,
    pub(crate) tuner: Option<Arc<dyn Tuner>>,
    /// The communicator is for sends and receives, so its collectives are not worth measuring.
    pub(crate) only_sends: bool,
    /// The launched ranks stand for one group of the job that the policy describes.
    pub(crate) is_part_of_job: bool,
}

/// Whether a communicator measures, as it is made, what no stored tuning covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Measuring {
    /// If its policy has tuning on, and a rule that could apply to it.
    #[default]
    AsConfigured,
    Always,
    Never,
}

impl ChoiceSettings {
    pub(super) fn follow_coccl_variables(&mut self) -> Result<()> {
        let variable = |name| std::env::var(name).unwrap_or_default().trim().to_owned();
        let problem = match (&*variable("COCCL_ENABLE"), variable("COCCL_CONFIG_FILE")) {
            _ if !variable("UNISONO_CONFIG").is_empty() => return Ok(()),
            ("", path) if !path.is_empty() => {
                log!(Compress, Warn, "COCCL_CONFIG_FILE has no effect without COCCL_ENABLE=1");
                return Ok(());
            }
            ("" | "0", _) => return Ok(()),
            ("1", path) if !path.is_empty() => {
                return File::named(&path).map(|it| self.config = it);
            }
            ("1", _) => "COCCL_ENABLE is 1, but COCCL_CONFIG_FILE names no file".to_owned(),
            (other, _) => format!("COCCL_ENABLE: unknown value `{other}`; choose from 0, 1"),
        };
        Err(Error::invalid_argument(problem))
    }

    fn set_tuning(&mut self, text: &str) -> Result<()> {
        (self.measuring, self.stored) = match &*text.to_ascii_lowercase() {
            "auto" => (Measuring::AsConfigured, None),
            "measure" => (Measuring::Always, None),
            "off" => (Measuring::Never, None),
            _ => (Measuring::AsConfigured, File::named(text)?),
        };
        Ok(())
    }

    /// Whether a new communicator measures. `has_rules` says that some rule could apply to it.
    pub(crate) fn measures(&self, policy: &Policy, has_rules: bool) -> bool {
        match self.measuring {
            Measuring::AsConfigured => policy.autotune.enabled && has_rules,
            other => other == Measuring::Always,
        }
    }

    pub(crate) fn has_config(&self) -> bool {
        self.config.is_some()
    }

    /// Has the policy read again, since its codecs keep the instructions that they were made with.
    pub(super) fn forget_policy(&mut self) {
        self.config = self.config.take().map(File::unread);
    }

    pub(super) fn policy(&self, simd: Simd) -> Result<Arc<Policy>> {
        let read = |path: &Path| {
            let policy = Policy::read(path, simd)?;
            policy.remarks.iter().for_each(|remark| log!(Compress, Warn, "{remark}"));
            log!(Compress, Info, "{} says:\n{policy}", path.display());
            Ok(policy)
        };
        self.config.as_ref().map_or_else(|| Ok(Arc::default()), |file| file.read(read))
    }

    pub(crate) fn stored(&self) -> Result<Option<Arc<Tuning>>> {
        self.stored.as_ref().map(|file| file.read(|path| Tuning::load(path))).transpose()
    }

    /// Names and values that must be the same on all ranks.
    pub(super) fn facts(&self, policy: &Policy) -> Result<Vec<(String, String)>> {
        let named = if self.has_config() { "set" } else { "not set" };
        let stored =
            self.stored()?.map(|it| format!("a file with the digest {:016x}", it.digest()));
        let measuring = ["auto", "measure", "off"][self.measuring as usize];
        let role = self.role.map_or("auto", |role| role.map_or("none", Role::name));
        let own = [
            ("UNISONO_CONFIG", named),
            ("UNISONO_TUNING", stored.as_deref().unwrap_or(measuring)),
            ("UNISONO_ROLE", role),
            ("a tuner", if self.tuner.is_some() { "given" } else { "not given" }),
        ];
        let policy = policy.facts().into_iter();
        let policy = policy.map(|(key, value)| (format!("the policy's {key}"), value));
        Ok(own.map(|(name, value)| (name.into(), value.into())).into_iter().chain(policy).collect())
    }
}

fn parse_role(text: &str) -> Result<Option<Option<Role>>> {
    let labelled = |text: &str| match text.eq_ignore_ascii_case("none") {
        true => Ok(None),
        false => text
            .parse()
            .map(Some)
            .map_err(|cause| Error::invalid_argument(format!("{cause}, none"))),
    };
    or_auto(text, labelled)
}
