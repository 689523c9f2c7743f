//! Searching for a schedule.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use unisono::synth::{Progress, Synthesis, Topology};
use unisono_types::{Error, Result, parse_size};

use crate::error::raise;
use crate::schedule::{Verified, detached};
use crate::waiting::LOOK_EVERY;

/// Replaces the file whole or not at all.
#[pyfunction]
pub(crate) fn save_text(py: Python<'_>, path: PathBuf, text: &str) -> PyResult<()> {
    let failed = |cause| Error::system(format_args!("write {}", path.display()), cause);
    detached(py, || unisono_runtime::save::replace(&path, text).map_err(failed))
}

#[derive(FromPyObject)]
enum Size {
    Bytes(u64),
    Text(String),
}

#[pyclass(module = "unisono._native")]
pub(crate) struct Search(Synthesis);

#[pymethods]
impl Search {
    #[new]
    fn new(
        py: Python<'_>,
        topology: Option<PathBuf>,
        collective: Option<&str>,
        size: Option<Size>,
    ) -> PyResult<Self> {
        detached(py, || {
            let topology = topology.map_or_else(Topology::detect, Topology::load)?;
            let (named, bytes) = topology.syccl_request().unzip();
            let missing = |what| Error::invalid_argument(format!("give a {what}"));
            let collective = collective.map(str::parse).transpose()?.or(named);
            let collective =
                collective.ok_or_else(|| missing("`collective`, such as \"all-gather\""))?;
            let bytes = size.map(Size::bytes).transpose()?.or(bytes);
            let bytes = bytes.ok_or_else(|| missing("`size`, such as \"1G\""))?;
            Ok(Self(Synthesis::new(&topology, collective, bytes)))
        })
    }

    fn set_call(
        &mut self,
        name: Option<String>,
        root: Option<usize>,
        data_type: &str,
    ) -> PyResult<()> {
        self.set(name, Synthesis::name);
        self.set(root, Synthesis::root);
        self.set(Some(data_type.parse().map_err(raise)?), Synthesis::data_type);
        Ok(())
    }

    fn round_partial_sums(&mut self, rounds: bool) {
        self.set(Some(rounds), Synthesis::round_partial_sums);
    }

    fn set_codec(&mut self, name: Option<String>, ratio: Option<f64>, speed: Option<f64>) {
        self.set(name, Synthesis::codec);
        self.set(ratio, Synthesis::codec_ratio);
        self.set(speed, Synthesis::codec_gb_per_s);
    }

    fn set_shape(
        &mut self,
        pieces: Option<usize>,
        steps: Option<usize>,
        sketches: Option<PathBuf>,
    ) {
        self.set(pieces, Synthesis::pieces);
        self.set(steps, Synthesis::steps);
        self.set(sketches, Synthesis::sketch_file);
    }

    fn set_effort(&mut self, solver: &str, seconds: Option<f64>) -> PyResult<()> {
        let limit = seconds.map(Duration::try_from_secs_f64).transpose();
        let unfit = |_| raise(Error::invalid_argument("`time_limit` must be 0 or more seconds"));
        self.set(limit.map_err(unfit)?, Synthesis::time_limit);
        self.0 = self.0.clone().solver_named(solver).map_err(raise)?;
        Ok(())
    }

    fn run(&self, py: Python<'_>, goes_on: Py<PyAny>) -> PyResult<(Verified, String, String)> {
        let (mut looked, mut outcome) = (None::<Instant>, Ok(true));
        let observer = |Progress { done, stage, best_us, .. }| {
            if matches!(outcome, Ok(true)) && looked.is_none_or(|it| it.elapsed() >= LOOK_EVERY) {
                outcome = Python::attach(|py| {
                    let ask = |()| goes_on.call1(py, (done, stage, best_us))?.extract(py);
                    match py.check_signals().and_then(ask) {
                        Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => Ok(false),
                        answer => answer,
                    }
                });
                looked = Some(Instant::now());
            }
            if matches!(outcome, Ok(true)) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let found = detached(py, || self.0.run_with(observer));
        let found = outcome.and(found)?;
        Ok((Verified(found.schedule), found.report.to_json(), found.sketches.to_json()))
    }
}

impl Search {
    fn set<T>(&mut self, value: Option<T>, set: fn(Synthesis, T) -> Synthesis) {
        self.0 = value.into_iter().fold(self.0.clone(), set);
    }
}

impl Size {
    fn bytes(self) -> Result<u64> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Text(text) => parse_size(&text).map(|bytes| bytes as u64).map_err(|cause| {
                Error::invalid_argument(format!("`size` is {text:?}, but {cause}"))
            }),
        }
    }
}
