//! The command line of `unisono bench`, which follows nccl-tests'.

use std::num::NonZeroUsize;

use clap::{Args, ValueEnum};
use unisono::DataType;

use super::operation::{Operation, Reduction};

#[derive(Args)]
pub(crate) struct Flags {
    /// What to measure
    pub(super) collective: Operation,

    /// The smallest size, which is that of a rank's larger buffer [default: 8]
    #[arg(short = 'b', long, alias = "minbytes", value_name = "SIZE", value_parser = parse_size)]
    pub(super) min_bytes: Option<usize>,
    /// The largest size; K, M and G are powers of 1024 [default: 128M]
    #[arg(short = 'e', long, alias = "maxbytes", value_name = "SIZE", value_parser = parse_size)]
    pub(super) max_bytes: Option<usize>,
    /// The factor from one size to the next
    #[arg(short = 'f', long, alias = "stepfactor", value_name = "N", default_value = "2")]
    pub(super) step_factor: NonZeroUsize,
    /// These sizes instead of a range
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', value_parser = parse_size)]
    #[arg(conflicts_with_all = ["min_bytes", "max_bytes", "step_factor"])]
    pub(super) sizes: Vec<usize>,

    /// Calls before the timing starts [default: half a batch]
    #[arg(short = 'w', long, alias = "warmup_iters", value_name = "N")]
    pub(super) warmup: Option<usize>,
    /// Calls in each timed batch [default: fewer as the size grows]
    #[arg(short = 'n', long, alias = "iters", value_name = "N")]
    pub(super) iterations: Option<NonZeroUsize>,
    /// Capture a batch's calls in a CUDA graph, and time this many launches of it
    #[arg(short = 'G', long, alias = "cudagraph", value_name = "N", default_value = "0")]
    pub(super) graph_launches: usize,

    /// The element type (f32, bf16, i8, ...; or float, half, int8, ...), or `all`
    #[arg(short = 'd', long, value_name = "TYPE", default_value = "f32")]
    #[arg(value_parser = parse_data_types)]
    pub(super) datatype: Choice<DataType>,
    /// The operator (sum, prod, max, min, avg, mulsum, and, or, xor), or `all`
    #[arg(short = 'o', long, default_value = "sum", value_parser = parse_reductions)]
    pub(super) op: Choice<Reduction>,
    /// The root of broadcast, reduce, gather and scatter
    #[arg(short = 'r', long, value_name = "RANK", default_value = "0")]
    pub(super) root: usize,

    /// Ranks in all [default: 2, or those of one process if -t or -g is given]
    #[arg(long, value_name = "N")]
    pub(super) ranks: Option<NonZeroUsize>,
    /// Threads in each process [default: 1]
    #[arg(short = 't', long, alias = "nthreads", value_name = "N")]
    pub(super) threads: Option<NonZeroUsize>,
    /// Ranks that each thread drives, through one group [default: 1]
    #[arg(short = 'g', long, alias = "ngpus", value_name = "N")]
    pub(super) ranks_per_thread: Option<NonZeroUsize>,
    /// Where the buffers are; ranks take the visible GPUs in turn
    #[arg(long, default_value = "cpu")]
    pub(super) device: Device,
    /// Where buffers on the CPU come from
    #[arg(long, default_value = "heap")]
    pub(super) buffers: Allocator,

    /// Use this algorithm: one-phase, two-phase, ring, tree, halving-doubling, recursive-doubling,
    /// hierarchical, hierarchical-small
    #[arg(long, value_name = "NAME")]
    pub(super) algorithm: Option<String>,
    /// Use this protocol: packets, bulk, direct
    #[arg(long, value_name = "NAME")]
    pub(super) protocol: Option<String>,
    /// Use one buffer as both input and output
    #[arg(long)]
    pub(super) in_place: bool,
    /// Write the inputs again before each call, outside the timing
    #[arg(long)]
    pub(super) rewrite: bool,

    /// With 1, print the start of every rank's buffers
    #[arg(short = 'p', long, value_name = "0|1", default_value = "0")]
    #[arg(value_parser = clap::value_parser!(u8).range(..=1))]
    pub(super) print_buffers: u8,
    /// Print one JSON object a line instead of a table
    #[arg(long)]
    pub(super) json: bool,
}

/// One value, or all there are.
#[derive(Clone)]
pub(super) struct Choice<T>(pub(super) Vec<T>);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Device {
    Cpu,
    #[value(alias = "cuda")]
    Gpu,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Allocator {
    /// Ordinary memory
    Heap,
    /// Memory that the library allocates, which peers read with no staging
    Shared,
}

/// A value as it is spelled on the command line.
pub(super) fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn parse_size(text: &str) -> Result<usize, String> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit {
        "" | "B" => Some(0),
        "K" | "KB" | "KIB" => Some(10),
        "M" | "MB" | "MIB" => Some(20),
        "G" | "GB" | "GIB" => Some(30),
        _ => None,
    };
    let (Ok(number @ 0.0..), Some(shift)) = (number.trim().parse::<f64>(), shift) else {
        return Err("a size is a number of bytes, which K, M or G may follow".into());
    };
    let bytes = number * f64::from(1 << shift);
    if bytes < isize::MAX as f64 {
        Ok(bytes as usize)
    } else {
        Err("no buffer is that large".into())
    }
}

fn parse_data_types(text: &str) -> Result<Choice<DataType>, unisono::Error> {
    let data_type = match text.to_ascii_lowercase().as_str() {
        "all" => return Ok(Choice(DataType::ALL.to_vec())),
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
    };
    Ok(Choice(vec![data_type]))
}

fn parse_reductions(text: &str) -> Result<Choice<Reduction>, String> {
    let all = Reduction::value_variants();
    if text.eq_ignore_ascii_case("all") {
        return Ok(Choice(all.to_vec()));
    }
    Reduction::from_str(text, true).map(|one| Choice(vec![one])).map_err(|_| {
        let names: Vec<_> = all.iter().copied().map(name).collect();
        format!("unknown operator `{text}`; choose from {}", names.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units_in_any_spelling() {
        let sizes = [("0", 0), ("64B", 64), ("1k", 1024), ("1.5KiB", 1536), ("2 MB", 2 << 20)];
        for (text, bytes) in sizes {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        assert_eq!(parse_size("8G"), Ok(8 << 30));
        for text in ["", "K", "-1", "1X", "1KK", "nan", "inf", "99999999999999G"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
