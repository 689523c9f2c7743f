//! The files that a search leaves.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use unisono::synth::{Synthesized, Topology};
use unisono_formats::{Format, write, write_anyway, write_syccl};
use unisono_runtime::save;

use super::Flags;
use crate::schedule::store;

pub(super) struct Outputs {
    schedule: Option<(PathBuf, Format)>,
    sketches: Option<PathBuf>,
}

impl Outputs {
    /// Flags come before what a SyCCL configuration says. It fails before the search, which a file
    /// that cannot be written would waste.
    pub(super) fn new(flags: &Flags, topology: &Topology) -> Result<Self> {
        let syccl = topology.as_file().syccl.as_ref();
        let schedule = match (&flags.output, syccl.and_then(|it| it.solve_output.as_ref())) {
            (Some(path), _) => Some((path.clone(), Format::for_path(path)?)),
            (None, Some(path)) if Format::for_path(path).ok() == Some(Format::Msccl) => {
                Some((path.clone(), Format::Msccl))
            }
            (None, path) => path.map(|path| (path.clone(), Format::Syccl)),
        };
        let has_codec = flags.codec.is_some() || flags.codec_ratio.is_some();
        let is_xml = schedule.as_ref().is_some_and(|it| it.1 == Format::Msccl);
        ensure!(!(has_codec && is_xml), "MSCCL's XML has no codecs; write a .json file");
        let configured = || syccl.filter(|it| it.save_sketch)?.sketch_path.clone();
        let sketches = flags.save_sketches.clone().or_else(configured);

        let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let mut taken: Vec<_> = flags.topology.iter().collect();
        for path in sketches.iter().chain(schedule.iter().map(|it| &it.0)) {
            let is_taken = taken.iter().any(|other| place(other) == place(path));
            ensure!(!is_taken, "{} is named twice, and would be overwritten", path.display());
            save::check(path).with_context(|| format!("cannot write {}", path.display()))?;
            taken.extend([path].into_iter().chain(&flags.sketches));
        }
        Ok(Self { schedule, sketches })
    }

    /// Returns notes on them.
    pub(super) fn store(&self, found: &Synthesized) -> Result<Vec<String>> {
        if let Some(path) = &self.sketches {
            store(path, &found.sketches.to_json())?;
        }
        let Some((path, format)) = &self.schedule else { return Ok(Vec::new()) };
        let (file, mut notes) = (found.schedule.as_file(), Vec::new());
        let text = if *format == Format::Syccl {
            write_syccl(file, found.report.bytes, found.report.time_us).or_else(|why| {
                notes.push(format!("{} has Unisono's JSON, since {why}.", path.display()));
                write(file, Format::Json)
            })?
        } else {
            let (text, excess) = write_anyway(file, *format)?;
            notes.extend(excess.map(|excess| {
                format!(
                    "This exceeds the limits of MSCCL's runtime: {excess}. Fewer --pieces may fit."
                )
            }));
            text
        };
        if *format != Format::Json {
            unisono_formats::read(text.as_bytes()).context("the export does not verify")?;
        }
        let losses = unisono_formats::losses(file, *format).into_iter();
        notes.extend(losses.map(|loss| format!("In {}, {loss}.", path.display())));
        store(path, &text).map(|()| notes)
    }
}
