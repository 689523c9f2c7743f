//! Schedule files: our JSON, MSCCL's XML and MSCCL++'s plans. Internal: use the `unisono` crate.
#![forbid(unsafe_code)]

mod file;
mod json;
mod kernel;
mod limits;
mod msccl;
mod mscclpp;
mod reserved;
mod syccl;
mod text;

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use unisono_types::{Error, Result, named_enum};

pub use file::{Placements, ScheduleFile};
pub use limits::{MAX_FILE_BYTES, MAX_RANKS};
pub use syccl::write_syccl;
use text::{Text, refuse};

named_enum! {
    /// A way to write a schedule down.
    #[non_exhaustive]
    pub enum Format: "format" {
        /// Our own JSON, which holds every schedule exactly.
        Json = "json",
        /// MSCCL's XML.
        Msccl = "msccl",
        /// MSCCL++'s execution plans, which are read but not written.
        Mscclpp = "mscclpp",
        /// SyCCL's results. To write one takes a size and a time as well.
        Syccl = "syccl",
    }
}

impl Format {
    /// The one in which a file of this name is written.
    pub fn for_path(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("json") => Ok(Self::Json),
            Some("xml") => Ok(Self::Msccl),
            _ => Err(Error::invalid_argument(format!(
                "cannot write {}: the name must end in .json or .xml",
                path.display()
            ))),
        }
    }
}

/// Reads a file in any format, and proves it right for the placements that it claims.
///
/// An error gives the line and the cause, and leaves it to the caller to name the file.
pub fn read(bytes: &[u8]) -> Result<ScheduleFile> {
    let text = Text::decode(bytes)?;
    match detect(&text)? {
        Format::Json => json::read(&text),
        Format::Msccl => msccl::read(&text).map(ScheduleFile::with_free_name),
        Format::Mscclpp => mscclpp::read(&text).map(ScheduleFile::with_free_name),
        Format::Syccl => syccl::read(&text).map(ScheduleFile::with_free_name),
    }
}

/// The text of `file` in `format`, or why that format cannot hold it.
pub fn write(file: &ScheduleFile, format: Format) -> Result<String> {
    match write_anyway(file, format)? {
        (_, Some(excess)) => Err(msccl::refusal(excess)),
        (text, None) => Ok(text),
    }
}

/// The same, even if it is past a limit of the format's own runtime. That is then returned too.
pub fn write_anyway(file: &ScheduleFile, format: Format) -> Result<(String, Option<String>)> {
    file.verify()?;
    limits::check_writable(file).map_err(Error::unsupported)?;
    let (text, excess) = match format {
        Format::Json => (json::write(file), None),
        Format::Msccl => msccl::write(file)?,
        Format::Mscclpp => return Err(Error::unsupported("MSCCL++ plans are read, not written")),
        Format::Syccl => return Err(Error::unsupported("only a synthesis writes a SyCCL result")),
    };
    limits::check_length(text.len()).map_err(Error::unsupported)?;
    Ok((text, excess))
}

/// A clause on each thing that `file` says, and that it no longer would once written in `format`.
pub fn losses(file: &ScheduleFile, format: Format) -> Vec<String> {
    if format == Format::Msccl { msccl::losses(file) } else { Vec::new() }
}

fn detect(text: &Text) -> Result<Format> {
    #[derive(Deserialize)]
    struct Keys {
        format: Option<IgnoredAny>,
        gpus: Option<IgnoredAny>,
        algorithms: Option<IgnoredAny>,
    }

    let start = text.all().trim_start();
    let cause = match start.chars().next() {
        Some('<') => return Ok(Format::Msccl),
        Some('{') => match text.json(text.all())? {
            Keys { format: Some(_), .. } => return Ok(Format::Json),
            Keys { gpus: Some(_), .. } => return Ok(Format::Mscclpp),
            Keys { algorithms: Some(_), .. } => return Ok(Format::Syccl),
            _ => {
                "this JSON has neither the `format` of a schedule nor the `gpus` of an MSCCL++ \
                 plan, nor the `algorithms` of a SyCCL result"
            }
        },
        Some(_) => "this is not a schedule: JSON starts with `{`, and MSCCL's XML with `<algo`",
        None => "the file is empty",
    };
    Err(refuse(text.line_of(start), cause))
}
