//! Reading the configuration file.

mod catalog;

mod rules;
mod settings;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use unisono_compute::Simd;
use unisono_toml::{Field, Source, Table};
use unisono_types::{Error, Result};

use self::catalog::Catalog;

use crate::{Mode, Policy};

const VERSION: usize = 1;
/// Far more than any policy, and little enough that naming a checkpoint by mistake does no harm.
const MAX_BYTES: u64 = 1 << 20;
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
        let source = load(path)?;
        let entries = source.parse()?;
        let top = Table::top(&source, &entries, VERSION)?;
        if entries.is_empty() {
            return Err(top.refuse("the file sets nothing"));
        }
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

fn load(path: &Path) -> Result<Source> {
    let (file, mut bytes) = (path.display().to_string(), Vec::new());
    File::open(path)
        .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::system(format_args!("read {file}"), cause))?;
    if bytes.len() as u64 > MAX_BYTES {
        let message = format!("{file} is over a configuration's {} MiB", MAX_BYTES >> 20);
        return Err(Error::invalid_argument(message));
    }
    // A byte order mark overrides the encoding. A comment in another one does no harm.
    Source::new(file, encoding_rs::UTF_8.decode(&bytes).0)
}
