//! Two-phase all-reduce of f32 among threads that share one GPU, in CUDA graphs: written by hand on
//! the primitives against written in the DSL, and then over packets, bulk and port.
//!
//! Usage: CUDA_DEVICE_MAX_CONNECTIONS=32 primitives [dsl|packets|bulk|port|engines]... [RANKS]...

mod engines;
mod rank;

use std::process::ExitCode;
use std::time::Duration;

use unisono::primitives::Kernel;
use unisono::schedule::{Schedule, input, output, peer};
use unisono::{Collective, Communicator, CommunicatorBuilder, Gpu, Result};

use crate::rank::{ByHand, Figure};

const SIZES: [usize; 6] = [1 << 10, 32 << 10, 1 << 20, 16 << 20, 64 << 20, 256 << 20];
/// How much slower the DSL may be.
const TARGET_PERCENT: f64 = 3.0;
const PARTS: [&str; 5] = ["dsl", "packets", "bulk", "port", "engines"];

fn two_phase(ranks: usize) -> Result<Schedule> {
    Schedule::builder("dsl", Collective::AllReduce, ranks).pieces(ranks).build(|r| {
        let own = r.rank();
        for other in r.peers() {
            r.copy(input(other), peer(other));
        }
        let parts = (0..ranks).map(|rank| if rank == own { input(own) } else { peer(rank) });
        r.reduce(parts, r.peers().map(peer).chain(output(own)));
        for other in r.peers().rev() {
            r.copy(peer(other), output(other));
        }
    })
}

/// Has rank 0 `report` each size's figures as they come: the communicator's, and then the kernels'.
fn measure(
    gpu: &Gpu,
    builder: CommunicatorBuilder,
    ranks: usize,
    by_hand: Option<&ByHand>,
    report: impl Fn(usize, &[Figure]) + Sync,
) -> Result<Vec<Vec<Figure>>> {
    let comms = builder.gpu(gpu).timeout(Duration::from_secs(8)).local(ranks)?;
    let run =
        &|comm: Communicator| rank::run(&comm, gpu, by_hand, &report).inspect_err(|_| comm.abort());
    std::thread::scope(|threads| {
        let running =
            Vec::from_iter(comms.into_iter().map(|comm| threads.spawn(move || run(comm))));
        let outcomes = running.into_iter().map(|it| it.join().expect("a rank has panicked"));
        outcomes.reduce(|first, next| next.and(first)).expect("there are ranks")
    })
}

/// Prints the table for one number of ranks. Returns the DSL's excess over each kernel at each size.
fn compare(gpu: &Gpu, ranks: usize) -> Result<Vec<[f64; 2]>> {
    let compile = |admits: bool| {
        let constants = format!("constexpr unsigned RANKS = {ranks}, ADMITS = {admits};");
        Kernel::compile(gpu, &format!("{constants}\n{}", include_str!("two_phase.cu")), "run")
    };
    // All get a block on each of their share of the multiprocessors.
    let blocks = (unisono_device::Device::open(0)?.multiprocessors() / ranks).max(1);
    let by_hand = ByHand { kernels: [compile(false)?, compile(true)?], blocks };
    let builder = Communicator::builder().schedule(&two_phase(ranks)?);
    let builder = builder.set("protocol", "direct").set("gpu_blocks", blocks);
    let excess = |row: &[Figure]| {
        [1, 2].map(|kernel| 100.0 * (row[0].microseconds / row[kernel].microseconds - 1.0))
    };
    let print = |bytes, row: &[Figure]| {
        print!("{}{:10.2}", size(bytes), row[0].microseconds);
        for (figure, excess) in row[1..].iter().zip(excess(row)) {
            print!("  {:10.2}  {excess:+6.1}%", figure.microseconds);
        }
        println!("  {}", row[0].algorithm);
    };
    println!("\n{ranks} ranks         DSL     by hand   excess   admitting   excess");
    let rows = measure(gpu, builder, ranks, Some(&by_hand), print)?;
    Ok(rows.iter().map(|row| excess(row)).collect())
}

fn compare_all(gpu: &Gpu, all_ranks: &[usize]) -> Result<()> {
    let mut rows = Vec::new();
    for &ranks in all_ranks {
        rows.extend(compare(gpu, ranks)?);
    }
    println!();
    for (kernel, name) in ["by hand", "that admits the next"].into_iter().enumerate() {
        let excesses = || rows.iter().map(|row| row[kernel]);
        let worst = excesses().fold(f64::MIN, f64::max);
        let (met, cells) = (excesses().filter(|&it| it <= TARGET_PERCENT).count(), rows.len());
        println!(
            "The DSL is within {TARGET_PERCENT}% of the kernel {name} in {met} of {cells} cells; \
             at worst {worst:+.1}%."
        );
    }
    Ok(())
}

fn time_channel(gpu: &Gpu, ranks: usize, channel: &str) -> Result<()> {
    let builder = Communicator::builder().set("algorithm", "two-phase").set("protocol", channel);
    let print = |bytes, row: &[Figure]| {
        println!("{}{:10.2}  {}", size(bytes), row[0].microseconds, row[0].algorithm);
    };
    println!("\n{ranks} ranks{channel:>12}");
    measure(gpu, builder, ranks, None, print).map(drop)
}

fn size(bytes: usize) -> String {
    let (shift, unit) = if bytes < 1 << 20 { (10, "KiB") } else { (20, "MiB") };
    format!("{:3} {unit}  ", bytes >> shift)
}

/// The parts and the numbers of ranks that are asked for.
fn parse_arguments() -> std::result::Result<(Vec<&'static str>, Vec<usize>), String> {
    let (mut parts, mut all_ranks) = (Vec::new(), Vec::new());
    for text in std::env::args().skip(1) {
        match (PARTS.into_iter().find(|&part| part == text), text.parse()) {
            (Some(part), _) => parts.push(part),
            (_, Ok(ranks @ (2 | 4 | 8 | 16))) => all_ranks.push(ranks),
            _ => {
                let parts = PARTS.join(", ");
                return Err(format!(
                    "`{text}` is neither a part ({parts}) nor 2, 4, 8 or 16 ranks"
                ));
            }
        }
    }
    Ok((
        if parts.is_empty() { PARTS.into() } else { parts },
        if all_ranks.is_empty() { vec![2, 4, 8] } else { all_ranks },
    ))
}

fn main() -> std::result::Result<ExitCode, Box<dyn std::error::Error>> {
    let ((parts, all_ranks), gpu) = (parse_arguments()?, Gpu::open(0)?);
    println!("Microseconds for an all-reduce on {}. All results are checked.", gpu.name());
    let mut code = ExitCode::SUCCESS;
    for part in parts {
        let outcome = match part {
            "dsl" => compare_all(&gpu, &all_ranks),
            "engines" => all_ranks.iter().try_for_each(|&ranks| engines::time(ranks)),
            channel => all_ranks.iter().try_for_each(|&ranks| time_channel(&gpu, ranks, channel)),
        };
        if let Err(error) = outcome {
            eprintln!("{part} has failed: {error}");
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}
