//! Every setting, in one place.

mod agreement;
mod choices;
mod file;
mod islands;
mod network;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use unisono_compute::Simd;
use unisono_device::Platform;
use unisono_formats::ScheduleFile;
use unisono_policy::Policy;
use unisono_schedule::{Algorithm, Protocol};
use unisono_transport::{GpuAccess, Network};
use unisono_types::{Error, Result, named_enum, parse_name};

pub(crate) use self::choices::{ChoiceSettings, Measuring};
pub(crate) use self::file::File;
pub(crate) use self::islands::IslandSettings;
use crate::Tuner;
use crate::schedules::{ScheduleSources, Synthesis};

named_enum! {
    /// How GPU ranks reach each other's data.
    pub(crate) enum GpuPath: "GPU path" {
        /// Straight in the callers' buffers. For threads of one process.
        Direct = "direct",
        /// Through staging memory on the GPUs.
        Staged = "staged",
        /// Through staging memory pinned on the host.
        Host = "host",
    }
}

/// What a user can choose. `None` stands for `auto`.
#[derive(Clone)]
pub struct Settings {
    /// How long a wait may go without progress.
    pub(crate) timeout: Duration,
    pub(crate) algorithm: Option<Algorithm>,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) ordered: bool,
    pub(crate) single_copy: bool,
    pub(crate) simd: Option<Simd>,
    pub(crate) gpu_path: Option<GpuPath>,
    pub(crate) gpu_blocks: Option<usize>,
    pub(crate) gpu_specialise: bool,
    pub(crate) network: Network,
    pub(crate) tcp_streams: Option<u8>,
    pub(crate) islands: IslandSettings,
    pub(crate) choices: ChoiceSettings,
    pub(crate) schedules: ScheduleSources,
    pub(crate) trace: Option<PathBuf>,
    secret: Option<String>,
}

/// Variables that are read where they are needed, for the whole process.
const OF_THE_PROCESS: &[&str] =
    &["UNISONO_CACHE", "UNISONO_DEVICE", "UNISONO_LIBRARY", "UNISONO_LOG", "UNISONO_NVRTC"];

type Setter = fn(&mut Settings, &str) -> Result<()>;

const SETTERS: &[(&str, Setter)] = &[
    ("timeout", |it, text| parse_timeout(text).map(|value| it.timeout = value)),
    ("algorithm", |it, text| or_auto(text, str::parse).map(|value| it.algorithm = value)),
    ("protocol", |it, text| or_auto(text, str::parse).map(|value| it.protocol = value)),
    ("reduction", |it, text| switch(text, "ordered").map(|on| it.ordered = on)),
    ("single-copy", |it, text| switch(text, "off").map(|off| it.single_copy = !off)),
    ("simd", |it, text| or_auto(text, parse_simd).map(|value| it.set_simd(value))),
    ("gpu-path", |it, text| or_auto(text, str::parse).map(|value| it.gpu_path = value)),
    ("gpu-blocks", |it, text| or_auto(text, parse_blocks).map(|value| it.gpu_blocks = value)),
    ("gpu-specialise", |it, text| switch(text, "off").map(|off| it.gpu_specialise = !off)),
    ("schedules", |it, text| File::named(text).map(|folder| it.schedules.folder = folder)),
    ("synthesis", |it, text| Synthesis::named(text).map(|value| it.schedules.synthesis = value)),
    ("secret", |it, text| any_text(text).map(|value| it.secret = value)),
    ("trace", |it, text| any_text(text).map(|value| it.trace = value)),
];

fn setters() -> Vec<(&'static str, Setter)> {
    [SETTERS, network::SETTERS, islands::SETTERS, choices::SETTERS].concat()
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(600),
            algorithm: None,
            protocol: None,
            ordered: false,
            single_copy: true,
            simd: None,
            gpu_path: None,
            gpu_blocks: None,
            gpu_specialise: true,
            network: Network::default(),
            tcp_streams: None,
            islands: IslandSettings::default(),
            choices: ChoiceSettings::default(),
            schedules: ScheduleSources::default(),
            trace: None,
            secret: None,
        }
    }
}

impl Settings {
    /// The defaults, changed by the `UNISONO_*` variables that are set and not empty.
    pub fn from_env() -> Result<Self> {
        Self::default().overridden_by_env()
    }

    /// These, changed in the same way.
    pub fn overridden_by_env(self) -> Result<Self> {
        let variables: Vec<_> = setters().iter().map(|(name, _)| variable(name)).collect();
        let variables: Vec<_> = variables.iter().map(String::as_str).collect();
        unisono_observe::warn_of_unknown_variables(
            &[&variables, OF_THE_PROCESS, crate::launch::VARIABLES].concat(),
        );
        let mut settings = self;
        settings.choices.follow_coccl_variables()?;
        for (name, _) in setters() {
            if let Some(value) = std::env::var_os(variable(name)).filter(|value| !value.is_empty())
            {
                settings.set(name, &value.to_string_lossy())?;
            }
        }
        Ok(settings)
    }

    /// Changes one setting, named as its variable is after `UNISONO_`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        parse_name("setting", name, &setters())?(self, value.trim())
            .map_err(|cause| Error::invalid_argument(format!("{}: {cause}", variable(name))))
    }

    /// The settings that must be the same on all ranks, as variables with their values.
    pub(crate) fn common(&self) -> Vec<(String, String)> {
        let values = [
            ("algorithm", self.algorithm.map(Algorithm::name)),
            ("protocol", self.protocol.map(Protocol::name)),
            ("reduction", self.ordered.then_some("ordered")),
            ("gpu-path", self.gpu_path.map(GpuPath::name)),
            ("synthesis", Some(self.schedules.synthesis.as_ref().map_or("off", Synthesis::name))),
        ];
        values.map(|(name, value)| (variable(name), value.unwrap_or("auto").into())).into()
    }

    /// The instructions that reduce and compress on the host.
    pub fn simd(&self) -> Simd {
        self.simd.unwrap_or_else(Simd::best)
    }

    fn set_simd(&mut self, simd: Option<Simd>) {
        if std::mem::replace(&mut self.simd, simd) != simd {
            self.choices.forget_policy();
        }
    }

    /// It is read when first asked for.
    pub fn policy(&self) -> Result<Arc<Policy>> {
        self.choices.policy(self.simd())
    }

    /// The platform that `UNISONO_ACCELERATOR` names, and the device's number if it has one.
    pub fn accelerator(&self) -> Option<(Platform, Option<usize>)> {
        self.islands.accelerator
    }

    /// These, with this number for another vendor's device, unless they name one.
    #[must_use]
    pub fn on_accelerator(mut self, number: usize) -> Self {
        let foreign = self.islands.accelerator.iter_mut().filter(|it| it.0 != Platform::Cuda);
        foreign.for_each(|(_, named)| _ = named.get_or_insert(number));
        self
    }

    /// These, with a program's own way to choose among a call's alternatives.
    #[must_use]
    pub fn with_tuner(mut self, tuner: Arc<dyn Tuner>) -> Self {
        self.choices.tuner = Some(tuner);
        self
    }

    /// These, with one more schedule. It is preferred to those of later calls and of the folder.
    #[must_use]
    pub fn with_schedule(mut self, file: Arc<ScheduleFile>) -> Self {
        self.schedules.give(file);
        self
    }

    /// These, for a communicator whose collectives carry no data that matters.
    #[must_use]
    pub fn for_sends(mut self) -> Self {
        self.choices.only_sends = true;
        self.schedules = ScheduleSources::default();
        self.protocol = self.protocol.filter(|&it| it != Protocol::Switch);
        self
    }

    /// These, for launched ranks that may be only one group of the policy's training job.
    #[must_use]
    pub fn for_part_of_job(mut self) -> Self {
        self.choices.is_part_of_job = true;
        self
    }

    /// Whether they say how Unisono itself is to perform a call.
    pub(crate) fn steer_calls(&self) -> bool {
        self.algorithm.is_some()
            || self.protocol.is_some()
            || self.ordered
            || self.gpu_path.is_some()
            || self.network.rdma.gpu == GpuAccess::Require
    }

    /// Finds, with no other rank, the faults that all the ranks of one host would find as they join.
    pub fn check(&self, ranks: usize, has_gpus: bool) -> Result<()> {
        self.digest(ranks)?;
        self.check_switch(has_gpus)
    }

    /// Says why the switch cannot be used, if it is asked for and cannot.
    pub(crate) fn check_switch(&self, runs_kernels: bool) -> Result<()> {
        let conflict = |other| {
            Error::invalid_argument(format!(
                "UNISONO_PROTOCOL=switch conflicts with {other}; drop one of them"
            ))
        };
        match self.algorithm.filter(|&it| it != Algorithm::TwoPhase) {
            _ if self.protocol != Some(Protocol::Switch) => Ok(()),
            _ if self.ordered => Err(conflict(
                "UNISONO_REDUCTION=ordered, since a switch adds in an order of its own".into(),
            )),
            Some(other) => {
                Err(conflict(format!("UNISONO_ALGORITHM={other}, since it has only two-phase")))
            }
            None if runs_kernels => Ok(()),
            None => Err(Error::unsupported(
                "UNISONO_PROTOCOL=switch takes GPU ranks that are all on one host and have no island library",
            )),
        }
    }

    /// The job's secret, for where there is no id to hold one.
    pub(crate) fn secret(&self) -> Option<&str> {
        self.secret.as_deref()
    }
}

fn variable(name: &str) -> String {
    format!("UNISONO_{}", name.trim().to_ascii_uppercase().replace('-', "_"))
}

fn or_auto<T>(text: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(None);
    }
    parse(text).map(Some).map_err(|cause| Error::invalid_argument(format!("{cause}, or auto")))
}

fn switch(text: &str, other: &str) -> Result<bool> {
    parse_name("value", text, &[("auto", false), (other, true)])
}

fn any_text<T: for<'a> From<&'a str>>(text: &str) -> Result<Option<T>> {
    Ok((!text.is_empty()).then(|| text.into()))
}

/// It is cut to what clocks can add without overflow.
fn parse_timeout(text: &str) -> Result<Duration> {
    let timeout = humantime::parse_duration(text).ok().filter(|timeout| !timeout.is_zero());
    timeout.map(|timeout| timeout.min(Duration::from_secs(u32::MAX.into()))).ok_or_else(|| {
        Error::invalid_argument(format!(
            "`{text}` is not a time above 0 with a unit, such as 500ms, 30s or 10m"
        ))
    })
}

fn parse_simd(text: &str) -> Result<Simd> {
    let simd: Simd = text.parse()?;
    let lacking =
        || Error::invalid_argument(format!("this CPU lacks {simd}; choose {}", Simd::best()));
    simd.is_available().then_some(simd).ok_or_else(lacking)
}

fn parse_blocks(text: &str) -> Result<usize> {
    let blocks = text.parse().ok().filter(|&blocks| blocks > 0);
    blocks.ok_or_else(|| Error::invalid_argument(format!("`{text}` should be a number from 1 up")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        let mut settings = Settings::default();
        for (name, value) in
            [("timeout", " 10m\r"), ("GPU_PATH", "Staged"), ("algorithm", "two_phase")]
        {
            settings.set(name, value).unwrap();
        }
        assert_eq!(settings.timeout, Duration::from_secs(600));
        assert_eq!(settings.gpu_path, Some(GpuPath::Staged));
        assert_eq!(settings.algorithm, Some(Algorithm::TwoPhase));
        settings.set("algorithm", "AUTO").unwrap();
        assert_eq!(settings.algorithm, None);
    }

    #[test]
    fn codecs_are_made_with_the_instructions_that_are_asked_for() {
        let (made, levels) = std::sync::mpsc::channel();
        let taco = unisono_codec::factory("taco").unwrap();
        let spy = move |parameters: &mut unisono_codec::Parameters| {
            made.send(format!("{parameters:?}")).unwrap();
            taco(parameters)
        };
        unisono_codec::register("spy", Arc::new(spy)).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "normal.all_reduce.default.compressor = 'spy'").unwrap();

        let mut settings = Settings::default();
        settings.set("config", file.path().to_str().unwrap()).unwrap();
        for (name, simd) in [("auto", Simd::best()), ("portable", Simd::Portable)] {
            settings.set("simd", name).unwrap();
            settings.policy().unwrap();
            let parameters = levels.try_recv().unwrap();
            assert!(parameters.contains(&format!("simd: Some({simd:?})")), "{parameters}");
        }
    }

    #[test]
    fn a_bad_value_names_the_variable_and_what_would_do() {
        for (name, value, expected) in [
            ("timeout", "30", "UNISONO_TIMEOUT: `30` is not a time above 0 with a unit"),
            ("timeout", "0s", "UNISONO_TIMEOUT"),
            ("algorithm", "rung", "ring"),
            ("liveness_timeout", "5ms", "UNISONO_LIVENESS_TIMEOUT: `5ms` is under 100ms"),
            ("ports", "5010-5000", "UNISONO_PORTS: `5010-5000` is not a port or a range"),
            ("tcp_streams", "17", "from 1 to 16"),
            ("gpu_blocks", "0", "UNISONO_GPU_BLOCKS: `0` should be a number from 1 up, or auto"),
            ("island_library", "ncl", "unknown island library `ncl`; choose from nccl"),
            ("accelerator", "hip:x", "`hip:x` should end in a device's number"),
            ("accelerator", "rocm:1", "unknown device runtime `rocm`; choose from cuda"),
            ("timout", "1s", "unknown setting `timout`; choose from timeout"),
        ] {
            let message = Settings::default().set(name, value).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
