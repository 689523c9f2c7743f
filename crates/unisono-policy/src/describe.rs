//! A policy in words: for other ranks to compare, and for people to read.

use std::fmt::{self, Display};

use unisono_codec::Configured;

use crate::names::{ALGORITHMS, AUTO, RULES};
use crate::{Autotune, Classifier, Policy};

const NONE: &str = "none";

impl Policy {
    /// Each key that affects what a rank does, with its value in the end. Paths, spelling and
    /// defaults that are written out make no difference. Every policy lists the same keys in the same
    /// order, so two lists can be compared item by item.
    pub fn facts(&self) -> Vec<(String, String)> {
        let Self { autotune, classifier, .. } = self;
        let settings = [
            ("runtime.mode", self.mode.to_string()),
            ("pipeline.depth", or(self.depth, AUTO)),
            ("buffer.pool_limit_bytes", or(self.pool_limit_bytes, NONE)),
            ("autotune.enabled", autotune.enabled.to_string()),
            ("autotune.profile_min_bytes", autotune.bytes.start().to_string()),
            ("autotune.profile_max_bytes", autotune.bytes.end().to_string()),
            ("autotune.warmup", autotune.warmup.to_string()),
            ("autotune.iterations", autotune.iterations.to_string()),
            ("training.observation_iterations", self.observation_iterations.to_string()),
        ];
        let shape = [
            ("data_parallel_size", or(classifier.map(|it| it.data), NONE)),
            ("tensor_parallel_size", or(classifier.map(|it| it.tensor), NONE)),
            ("pipeline_parallel_size", or(classifier.map(|it| it.pipeline), NONE)),
            ("dp_strategy", or(classifier.map(|it| it.strategy), NONE)),
            ("sequence_parallel", or(classifier.map(|it| it.sequence_parallel), NONE)),
        ];
        let mut facts = Vec::from(settings.map(|(key, value)| (key.to_owned(), value)));
        facts.extend(shape.map(|(key, value)| (format!("training.classifier.{key}"), value)));
        for (key, collective, _) in ALGORITHMS {
            facts.push((format!("autotune.{key}"), or(self.shots(collective), AUTO)));
        }
        for (table, purpose, collective) in RULES {
            let rule = self.rule(purpose, collective);
            // The codecs come first: where a whole rule is missing, they say more than its threshold.
            let parts = [
                ("intra", codec(rule.and_then(|it| it.intra.as_ref())).to_owned()),
                ("inter", codec(rule.and_then(|it| it.inter.as_ref())).to_owned()),
                ("threshold_bytes", or(rule.map(|it| it.threshold_bytes), NONE)),
            ];
            facts.extend(parts.map(|(key, value)| (format!("{table}.{key}"), value)));
        }
        facts
    }
}

/// Several lines, without the remarks and without a last line end.
impl Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "mode        {}", self.mode)?;
        if let Some(classifier) = self.classifier {
            writeln!(f, "job         {classifier}")?;
            writeln!(f, "roles       a tie waits for {} iterations", self.observation_iterations)?;
        }
        let algorithms = ALGORITHMS.map(|(_, it, _)| format!("{it} {}", or(self.shots(it), AUTO)));
        writeln!(f, "algorithms  {}", algorithms.join(", "))?;
        writeln!(f, "depth       {}", or(self.depth, AUTO))?;
        writeln!(f, "tuning      {}", self.autotune)?;
        write!(f, "state limit {}", or(self.pool_limit_bytes.map(size), NONE))?;

        for (table, purpose, collective) in RULES {
            let Some(rule) = self.rule(purpose, collective) else { continue };
            match rule.threshold_bytes {
                0 => writeln!(f, "\n\n{table}, at any size")?,
                bytes => writeln!(f, "\n\n{table}, from {}", size(bytes))?,
            }
            writeln!(f, "  intra     {}", codec(rule.intra.as_ref()))?;
            write!(f, "  inter     {}", codec(rule.inter.as_ref()))?;
        }
        if self.rules.is_empty() {
            write!(f, "\n\nNothing is compressed.")?;
        }
        Ok(())
    }
}

impl Display for Autotune {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { enabled: true, bytes, warmup, iterations } = self else { return f.pad("off") };
        let (least, most) = (size(*bytes.start()), size(*bytes.end()));
        write!(f, "{least} to {most}; runs of each size: {warmup} to warm up, {iterations} timed")
    }
}

impl Display for Classifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { data, tensor, pipeline, strategy, sequence_parallel } = self;
        let sequence = if *sequence_parallel { " (sequence parallel)" } else { "" };
        write!(f, "dp {data} ({strategy}) x tp {tensor}{sequence} x pp {pipeline}")
    }
}

fn or(value: Option<impl Display>, absent: &str) -> String {
    value.map_or_else(|| absent.into(), |value| value.to_string())
}

fn codec(configured: Option<&Configured>) -> &str {
    configured.map_or("uncompressed", |it| &it.description)
}

/// In the largest unit that divides it.
fn size(bytes: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let whole = units.into_iter().find(|&(shift, _)| bytes.trailing_zeros() >= shift);
    whole.map_or(format!("{bytes} B"), |(shift, unit)| format!("{} {unit}", bytes >> shift))
}
