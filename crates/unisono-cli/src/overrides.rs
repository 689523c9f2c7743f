//! Flags that stand for the library's settings of the same names.

use std::path::Path;

use anyhow::{Context, Result};
use unisono::{Communicator, CommunicatorBuilder, Gpu};
use unisono_runtime::Settings;

use crate::values::Device;

/// Names of settings, with the values that were given for them.
pub(crate) struct Overrides<'a>(Vec<(&'static str, &'a str)>);

impl<'a> Overrides<'a> {
    pub(crate) fn new(flags: impl IntoIterator<Item = (&'static str, Option<&'a str>)>) -> Self {
        Self(flags.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    pub(crate) fn builder(&self) -> CommunicatorBuilder {
        self.0.iter().fold(Communicator::builder(), |it, (name, value)| it.set(name, value))
    }

    /// Finds once what each rank would find wrong with these and the variables.
    pub(crate) fn check(&self, ranks: usize, device: Device) -> Result<()> {
        let mut settings = Settings::from_env()?;
        for (name, value) in &self.0 {
            settings.set(name, value)?;
        }
        if self.0.iter().any(|(name, _)| *name == "config") {
            settings.policy().context("--config")?;
        }
        settings.check(ranks, device == Device::Gpu)?;
        if device == Device::Gpu && has_no_gpu() {
            // For the error that says why.
            Gpu::open(0).context("--device gpu")?;
        }
        Ok(())
    }
}

/// Where NVIDIA's driver runs, it is not asked: starting it is slow, and left to the ranks.
fn has_no_gpu() -> bool {
    !Path::new("/dev/nvidiactl").exists() && !matches!(Gpu::count(), Ok(1..))
}

/// Parses the flag for the setting `name`, so that an error names the flag and not the variable.
pub(crate) fn parse_setting(name: &'static str) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |text| {
        Settings::default().set(name, text).map(|()| text.to_owned()).map_err(|error| {
            let (message, variable) = (error.to_string(), name.to_ascii_uppercase());
            message.trim_start_matches(&format!("UNISONO_{variable}: ")).to_owned()
        })
    }
}
