//! The command line of `unisono bench`, which follows nccl-tests'.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use unisono::DataType;

use super::operation::{Operation, Reduction};
use crate::overrides::parse_setting;
pub(super) use crate::values::Device;
use crate::values::{parse_count, parse_data_type, parse_size};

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
    #[arg(value_parser = parse_count)]
    pub(super) step_factor: NonZeroUsize,
    /// These sizes instead of a range
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', value_parser = parse_size)]
    #[arg(conflicts_with_all = ["min_bytes", "max_bytes", "step_factor"])]
    pub(super) sizes: Vec<usize>,

    /// Calls before the timing starts [default: half a batch]
    #[arg(short = 'w', long, alias = "warmup_iters", value_name = "N")]
    pub(super) warmup: Option<usize>,
    /// Calls in each timed batch [default: fewer as the size grows]
    #[arg(short = 'n', long, alias = "iters", value_name = "N", value_parser = parse_count)]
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
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub(super) ranks: Option<NonZeroUsize>,
    /// Threads in each process [default: 1]
    #[arg(short = 't', long, alias = "nthreads", value_name = "N", value_parser = parse_count)]
    pub(super) threads: Option<NonZeroUsize>,
    /// Ranks that each thread drives, through one group [default: 1]
    #[arg(short = 'g', long, alias = "ngpus", value_name = "N", value_parser = parse_count)]
    pub(super) ranks_per_thread: Option<NonZeroUsize>,
    /// Where the buffers are; ranks take the visible GPUs in turn
    #[arg(long, default_value = "cpu")]
    pub(super) device: Device,
    /// Where buffers on the CPU come from
    #[arg(long, default_value = "heap")]
    pub(super) buffers: Allocator,

    /// Use this algorithm: one-phase, two-phase, ring, tree, halving-doubling, recursive-doubling,
    /// hierarchical, hierarchical-small, hierarchical-doubling
    #[arg(long, value_name = "NAME", value_parser = parse_setting("algorithm"))]
    pub(super) algorithm: Option<String>,
    /// Use the schedule in this file, at every size
    #[arg(long, value_name = "FILE", conflicts_with = "algorithm")]
    pub(super) schedule: Option<PathBuf>,
    /// Use this protocol: packets, bulk, direct, port, switch
    #[arg(long, value_name = "NAME", value_parser = parse_setting("protocol"))]
    pub(super) protocol: Option<String>,
    /// Compress by this policy, and check results against its codecs' error bounds
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<String>,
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

fn parse_data_types(text: &str) -> Result<Choice<DataType>, unisono::Error> {
    let is_all = text.eq_ignore_ascii_case("all");
    Ok(Choice(if is_all { DataType::ALL.to_vec() } else { vec![parse_data_type(text)?] }))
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
