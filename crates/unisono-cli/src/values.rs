//! Values that several commands take.

use std::iter::repeat_n;
use std::num::{IntErrorKind, NonZeroUsize, ParseIntError};
use std::str::FromStr;

use clap::ValueEnum;
use unisono::DataType;
pub(crate) use unisono_types::parse_size;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Device {
    Cpu,
    #[value(alias = "cuda")]
    Gpu,
}

/// The ranks on each host, as runs of so many hosts with so many ranks each.
#[derive(Clone)]
pub(crate) struct HostSizes(Vec<(usize, usize)>);

impl HostSizes {
    pub(crate) fn ranks(&self) -> usize {
        let runs = self.0.iter().map(|(hosts, each)| hosts.saturating_mul(*each));
        runs.fold(0, usize::saturating_add)
    }

    pub(crate) fn sizes(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|&(hosts, each)| repeat_n(each, hosts))
    }
}

impl FromStr for HostSizes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let run = |text: &str| {
            let (hosts, each) = text.split_once(['x', 'X']).unwrap_or(("1", text));
            Some((parse_count(hosts).ok()?.get(), parse_count(each).ok()?.get()))
        };
        text.split('+').map(run).collect::<Option<_>>().map(Self).ok_or(
            "give the ranks on each host, such as 8 or 8+4, or HOSTSxRANKS, such as 64x8; \
             each number is from 1 up",
        )
    }
}

pub(crate) fn parse_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.trim().parse().map_err(|cause: ParseIntError| match cause.kind() {
        IntErrorKind::PosOverflow => "it is too large",
        _ => "it should be a whole number from 1 up",
    })
}

pub(crate) fn parse_data_type(text: &str) -> Result<DataType, unisono::Error> {
    Ok(match text.to_ascii_lowercase().as_str() {
        "int8" | "char" => DataType::I8,
        "uint8" => DataType::U8,
        "int32" | "int" => DataType::I32,
        "uint32" => DataType::U32,
        "int64" => DataType::I64,
        "uint64" => DataType::U64,
        "half" | "float16" => DataType::F16,
        "float" | "float32" => DataType::F32,
        "double" | "float64" => DataType::F64,
        "bfloat16" => DataType::Bf16,
        _ => text.parse()?,
    })
}
