//! The tables that hold no rules.

use unisono_toml::{Field, Table};
use unisono_types::Result;

use crate::names::{ALGORITHMS, AUTO};
use crate::{Classifier, Mode, Policy, Shots, Strategy};

const MAX_DEPTH: usize = 16;
const MAX_RUNS: usize = 100_000;
/// Three of these multiply within 64 bits.
const MAX_PARALLEL_SIZE: usize = 1 << 20;

const ALLOCATOR_KEYS: [&str; 2] = ["legacy_block_bytes", "physical_chunk_bytes"];
const PROFILE_KEYS: [&str; 5] =
    ["enabled", "profile_min_bytes", "profile_max_bytes", "warmup", "iterations"];
const SIZE_KEYS: [&str; 3] =
    ["data_parallel_size", "tensor_parallel_size", "pipeline_parallel_size"];

impl Policy {
    pub(super) fn read_pipeline(&mut self, table: Table) -> Result<()> {
        let Some(depth) = table.allow_only(&["depth"])?.get("depth") else { return Ok(()) };
        if depth.choice(&[AUTO], |name| name).is_err() {
            let choices = format!("a whole number from 1 to {MAX_DEPTH} or {AUTO:?}");
            let number = depth.whole_number(1..=MAX_DEPTH);
            self.depth = Some(number.map_err(|_| depth.expected(choices))?);
        }
        Ok(())
    }

    pub(super) fn read_buffer(&mut self, table: Table) -> Result<()> {
        let table = table.allow_only(&[&["pool_limit_bytes"][..], &ALLOCATOR_KEYS].concat())?;
        // As in COCCL, 0 is no limit.
        self.pool_limit_bytes = table.read("pool_limit_bytes", Field::bytes)?.filter(|&it| it > 0);
        for field in ALLOCATOR_KEYS.into_iter().filter_map(|key| table.get(key)) {
            field.bytes()?;
            field.remark(format_args!("`{}` has no effect: it tunes COCCL's allocator", field.key));
        }
        Ok(())
    }

    pub(super) fn read_autotune(&mut self, table: Table) -> Result<()> {
        let table = table.allow_only(&[&PROFILE_KEYS[..], &ALGORITHMS.map(|it| it.0)].concat())?;
        let number = |key, range| table.read(key, |field| field.whole_number(range));
        let autotune = &mut self.autotune;
        autotune.enabled = table.read("enabled", Field::flag)?.unwrap_or(true);
        autotune.warmup = number("warmup", 0..=MAX_RUNS)?.unwrap_or(autotune.warmup);
        autotune.iterations = number("iterations", 1..=MAX_RUNS)?.unwrap_or(autotune.iterations);

        let least = number("profile_min_bytes", 1..=usize::MAX)?;
        let most = number("profile_max_bytes", 1..=usize::MAX)?;
        // An end that is left out gives way to the other.
        let least = least.unwrap_or(most.unwrap_or(usize::MAX).min(*autotune.bytes.start()));
        autotune.bytes = least..=most.unwrap_or(least.max(*autotune.bytes.end()));
        if let Some(field) = table.get("profile_max_bytes").filter(|_| autotune.bytes.is_empty()) {
            return Err(field.expected(format_args!("at least `profile_min_bytes`, {least}")));
        }

        for (key, collective, shots) in ALGORITHMS {
            let choices: Vec<_> =
                [None].into_iter().chain(shots.iter().copied().map(Some)).collect();
            let name = |choice: Option<Shots>| choice.map_or(AUTO, Shots::name);
            let forced = table.read(key, |field| field.choice(&choices, name))?.flatten();
            self.shots.extend(forced.map(|shots| (collective, shots)));
        }
        Ok(())
    }

    /// In normal mode its values are only checked.
    pub(super) fn read_training(&mut self, training: &Table) -> Result<()> {
        let iterations = training.read("observation_iterations", |it| it.whole_number(2..=100))?;
        let keys = [&SIZE_KEYS[..], &["dp_strategy", "sequence_parallel"]].concat();
        let table = training.table("classifier")?.allow_only(&keys)?;
        let strategy = table.read("dp_strategy", |it| it.choice(Strategy::ALL, Strategy::name))?;
        let sequence_parallel = table.read("sequence_parallel", Field::flag)?;
        let [data, tensor, pipeline] = SIZE_KEYS.map(|key| {
            match table.read(key, |field| field.whole_number(1..=MAX_PARALLEL_SIZE))? {
                None if self.mode == Mode::Training => Err(table.refuse(format_args!(
                    "training mode needs `{key}` in [training.classifier]; it takes {}, \
                     each 1 if the job has none of that kind",
                    SIZE_KEYS.join(", ")
                ))),
                size => Ok(size.unwrap_or(1)),
            }
        });
        let classifier = Classifier {
            data: data?,
            tensor: tensor?,
            pipeline: pipeline?,
            strategy: strategy.unwrap_or(Strategy::Sdp),
            sequence_parallel: sequence_parallel.unwrap_or(false),
        };
        if self.mode == Mode::Training {
            self.classifier = Some(classifier);
            self.observation_iterations = iterations.unwrap_or(self.observation_iterations);
            return Ok(());
        }
        for field in super::rules::TRAINING_SETTINGS.iter().filter_map(|key| training.get(key)) {
            field.remark(format_args!("`training.{}` has no effect in normal mode", field.key));
        }
        Ok(())
    }
}
