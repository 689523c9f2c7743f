//! `unisono codec`: checks that a codec keeps its contract, and measures it.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use serde_json::{Map, json};
use unisono::DataType;
use unisono_codec::conformance::{Check, DEFAULT_BYTES, Measurement, Verdict, measure};
use unisono_codec::{Configured, Factory, Format, Value, load_plugin};
use unisono_compute::Simd;
use unisono_runtime::Settings;

use crate::output;
use crate::values::{parse_data_type, parse_size};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Test its conformance, and show its ratio, error and speed on one core
    Check(Flags),
}

#[derive(Args)]
pub(crate) struct Flags {
    /// sdp4bit, taco, zfp, dietgpu, or the file of a plugin
    #[arg(value_name = "NAME|FILE.so")]
    codec: String,
    /// Its parameters, as in a `config` table; text needs no quotes
    #[arg(value_name = "KEY=VALUE", value_parser = parse_parameter)]
    parameters: Vec<(String, Value)>,
    /// The element type: f32, f16 or bf16 [default: the first that the codec is for]
    #[arg(short = 'd', long = "datatype", value_name = "TYPE", value_parser = parse_data_type)]
    data_type: Option<DataType>,
    /// How much data to measure on; K, M and G are powers of 1024 [default: 256M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    size: Option<usize>,
    /// Print one JSON object instead
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Command::Check(flags): &Command) -> Result<ExitCode> {
    let simd = Settings::from_env()?.simd();
    let format = flags.format(simd)?;
    // Each line comes as soon as it is known, so a plugin that crashes shows how far it got.
    let say = |line: String| if flags.json { Ok(true) } else { output::print(line) };
    say(format!("{} on {}\n", format.configured.description, format.data_type))?;

    let (mut checks, mut faults) = (Map::new(), Map::new());
    for check in Check::ALL {
        let (verdict, detail) = match check.run(&format) {
            Verdict::Passed => ("passed", String::new()),
            Verdict::Inapplicable => ("inapplicable", String::new()),
            Verdict::Failed(fault) => {
                faults.insert(check.to_string(), fault.as_str().into());
                ("failed", format!(": {fault}"))
            }
        };
        checks.insert(check.to_string(), verdict.into());
        say(format!("{check:16}{verdict}{detail}"))?;
    }
    let has_gpu_source = format.configured.codec.gpu_source().is_some();
    let gpu_source = if has_gpu_source { "present, not tested" } else { "none" };
    say(format!("{:16}{gpu_source}", "GPU source"))?;

    // Frames have no margins, so a codec that is known to misbehave is kept out of them.
    let size = flags.size.unwrap_or(DEFAULT_BYTES);
    let measured = faults.is_empty().then(|| measure(&format, size, simd)).transpose()?;
    if flags.json {
        output::print(json!({
            "codec": &*format.configured.description,
            "type": format.data_type.name(),
            "checks": checks,
            "faults": faults,
            "gpu_source": has_gpu_source,
            "measured": measured.map(as_json),
        }))?;
    }
    let Some(measured) = measured else {
        bail!("{} fails {} of {} checks", format.configured.name, faults.len(), checks.len());
    };
    say(as_text(measured))?;
    Ok(ExitCode::SUCCESS)
}

impl Flags {
    fn format(&self, simd: Simd) -> Result<Format> {
        let (name, make) = self.factory()?;
        for (index, (key, _)) in self.parameters.iter().enumerate() {
            if self.parameters[..index].iter().any(|earlier| earlier.0 == *key) {
                bail!("`{key}` is given twice");
            }
        }
        let configured = Configured::new(name, &make, self.parameters.clone(), Some(simd))
            .map_err(|refusal| refusal.error)?;
        configured.remarks.iter().for_each(|(_, remark)| output::remark(remark));

        let formats = Format::all_of(&configured);
        let types: Vec<_> = formats.iter().map(|format| format.data_type.name()).collect();
        let is_wanted = |format: &Format| self.data_type.is_none_or(|it| it == format.data_type);
        formats.into_iter().find(is_wanted).with_context(|| match self.data_type {
            Some(other) if !types.is_empty() => {
                format!("{name} is not for {other}; choose from {}", types.join(", "))
            }
            _ => format!("{name} is for no element type at all"),
        })
    }

    /// With the name that a configuration file would give it.
    fn factory(&self) -> Result<(&str, Factory)> {
        let codec = self.codec.as_str();
        if codec.contains(['/', '.']) {
            let file = codec.rsplit('/').next().unwrap_or(codec);
            let stem = file.strip_suffix(".so").unwrap_or(file);
            return Ok((stem.strip_prefix("lib").unwrap_or(stem), load_plugin(Path::new(codec))?));
        }
        let make = unisono_codec::factory(codec).with_context(|| {
            let names = unisono_codec::names().join(", ");
            format!("unknown codec `{codec}`; choose from {names}, or give a plugin's FILE.so")
        })?;
        Ok((codec, make))
    }
}

fn as_text(measured: Measurement) -> String {
    let Measurement { bytes, ratio, squared_error, max_error, .. } = measured;
    let Measurement { encode_gb_per_s, decode_gb_per_s, copy_gb_per_s, .. } = measured;
    format!(
        "\n{bytes} bytes of normally distributed values, on one core\n\
         ratio           {ratio:.3}, or {:.3} of the size\n\
         squared error   {squared_error:.2e} of the squared values\n\
         largest error   {max_error:.2e}\n\
         encode          {encode_gb_per_s:.2} GB/s\n\
         decode          {decode_gb_per_s:.2} GB/s\n\
         plain copy      {copy_gb_per_s:.2} GB/s",
        ratio.recip()
    )
}

fn as_json(measured: Measurement) -> serde_json::Value {
    json!({
        "bytes": measured.bytes,
        "ratio": measured.ratio,
        "squared_error": measured.squared_error,
        "max_error": measured.max_error,
        "encode_gb_per_s": measured.encode_gb_per_s,
        "decode_gb_per_s": measured.decode_gb_per_s,
        "copy_gb_per_s": measured.copy_gb_per_s,
    })
}

fn parse_parameter(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, without spaces")?;
    let unquoted = || value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value);
    let value = (value.parse().map(Value::Flag).ok())
        .or_else(|| value.parse().map(Value::Integer).ok())
        .or_else(|| value.parse().map(Value::Number).ok())
        .unwrap_or_else(|| Value::Text(unquoted().into()));
    Ok((key.into(), value))
}
