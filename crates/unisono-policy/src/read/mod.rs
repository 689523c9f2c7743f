//! Reading the configuration file.

mod catalog;
mod fields;
mod rules;
mod settings;
mod source;

use std::path::Path;

use unisono_compute::Simd;
use unisono_types::Result;

use self::catalog::Catalog;
use self::fields::{Field, Table};
use self::source::Source;
use crate::{Mode, Policy};

const VERSION: usize = 1;
const THRESHOLD_BYTES: usize = 8 << 20;
const TOP_KEYS: &[&str] = &[
    "version",
    "runtime",
    "compressor_plugins",
    "pipeline",
    "buffer",
    "autotune",
    "normal",
    "training",
];

impl Policy {
    /// Reads a configuration file, and loads the plugins that its rules use. Built-in codecs use the
    /// instructions of `simd`. An error names the file, the line and the valid choices.
    pub fn read(path: &Path, simd: Simd) -> Result<Self> {
        let source = Source::load(path)?;
        let entries = source.parse()?;
        let top = Table::top(&source, &entries);
        if entries.is_empty() {
            return Err(top.refuse("the file sets nothing"));
        }
        // First, because a later version may have keys that this one does not know.
        top.read("version", check_version)?;
        let top = top.allow_only(TOP_KEYS)?;

        let runtime = top.table("runtime")?.allow_only(&["mode", "compression_threshold_bytes"])?;
        let stated_mode = runtime.read("mode", |it| it.choice(Mode::ALL, Mode::name))?;
        let mode = stated_mode.unwrap_or(Mode::Normal);
        let threshold = runtime.read("compression_threshold_bytes", Field::bytes)?;
        let tables = rules::tables(&top)?;
        let training = top.table("training")?;
        if training.exists() && stated_mode.is_none() {
            let cause = "[training] needs `mode = \"training\"` in [runtime]; \
                         write `mode = \"normal\"` there to leave it unused";
            return Err(training.refuse(cause));
        }

        let mut policy = Self { mode, ..Self::default() };
        policy.read_pipeline(top.table("pipeline")?)?;
        policy.read_buffer(top.table("buffer")?)?;
        policy.read_autotune(top.table("autotune")?)?;
        policy.read_training(&training)?;
        if mode == Mode::Training && tables.iter().all(|it| it.purpose.mode() != mode) {
            let cause = "training mode needs a policy under training.dp, training.tp or \
                         training.pp, such as [training.dp.all_reduce.default]";
            return Err(training.refuse(cause));
        }

        let mut catalog = Catalog::read(top.table("compressor_plugins")?, path, simd)?;
        for table in tables {
            if let Some(rule) =
                table.read(mode, threshold.unwrap_or(THRESHOLD_BYTES), &mut catalog)?
            {
                policy.rules.push((table.purpose, table.collective, rule));
            }
        }
        catalog.remark_on_unused();
        Ok(Self { remarks: source.remarks(), ..policy })
    }
}

fn check_version(field: Field) -> Result<()> {
    match field.whole_number(1..=usize::MAX)? {
        ..=VERSION => Ok(()),
        newer => Err(field.refuse(format_args!(
            "the file has format version {newer}, but this release reads up to version {VERSION}; \
             upgrade Unisono"
        ))),
    }
}
