//! One rank's part: it captures each contender in a graph, checks its result, and times it.

use bytemuck::{Pod, Zeroable};
use unisono::primitives::{Grid, Handle, Kernel, RegisteredMemory, Semaphores};
use unisono::{Communicator, DeviceBuffer, Gpu, Graph, Op, Result, Stream};

use crate::SIZES;

pub(crate) const SAMPLES: usize = 7;
const THREADS: usize = 512;
/// Inputs repeat after this many elements. It is a prime, so that a misplaced tile shows.
const PERIOD: usize = 65_521;

pub(crate) struct ByHand {
    /// The second lets the next call's kernel start early.
    pub(crate) kernels: [Kernel; 2],
    pub(crate) blocks: usize,
}

pub(crate) struct Figure {
    /// The median, of the slowest rank.
    pub(crate) microseconds: f64,
    pub(crate) algorithm: String,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    input: Handle,
    output: Handle,
    semaphores: Handle,
    vectors: usize,
}

pub(crate) fn run(
    comm: &Communicator,
    gpu: &Gpu,
    by_hand: Option<&ByHand>,
    report: impl Fn(usize, &[Figure]),
) -> Result<Vec<Vec<Figure>>> {
    let (stream, most) = (gpu.stream()?, SIZES[SIZES.len() - 1]);
    let (input, output) = (RegisteredMemory::new(comm, most)?, RegisteredMemory::new(comm, most)?);
    let semaphores = Semaphores::new(comm, by_hand.map_or(1, |it| it.blocks))?;
    let own = Vec::from_iter((0..PERIOD).map(|at| value(comm.rank(), at)));
    input.write(0, &own.repeat(most / 4 / PERIOD + 1)[..most / 4])?;
    comm.barrier()?;

    let measure = |bytes: usize| {
        // SAFETY: the memory outlives both, and the stream is waited for before they are dropped.
        let [source, mut target] = [&input, &output].map(|it| unsafe {
            DeviceBuffer::<f32>::from_raw(&stream, it.as_ptr().cast(), bytes / 4)
        });
        let calls = ((64 << 20) / bytes).clamp(2, 100);
        let mut call = || comm.all_reduce_into(&source, &mut target, Op::Sum);
        warm_up(comm, &stream, &mut call)?;
        let mut graphs = vec![stream.capture(|| (0..calls).try_for_each(|_| call()))?];
        let algorithm = comm.last_algorithm().unwrap_or_default();
        if let Some(ByHand { kernels, blocks }) = by_hand {
            let (input, output, semaphores) =
                (input.handle()?, output.handle()?, semaphores.handle()?);
            let arguments =
                Arguments { input, output, semaphores, vectors: bytes / 16 / comm.ranks() };
            let blocks = arguments.vectors.div_ceil(THREADS).min(*blocks);
            let grid = Grid::new(blocks as u32, THREADS as u32).overlapping();
            for kernel in kernels {
                // SAFETY: these are the kernel's arguments, and they outlive the graph.
                let launch = |_| unsafe { kernel.launch(&stream, grid, &arguments) };
                graphs.push(stream.capture(|| (0..calls).try_for_each(launch))?);
            }
        }
        for graph in &graphs {
            check(comm, graph, &mut target)?;
        }
        let figure = |seconds| Figure {
            microseconds: seconds * 1e6 / calls as f64,
            algorithm: algorithm.clone(),
        };
        let figures = Vec::from_iter(time(comm, &stream, &graphs)?.into_iter().map(figure));
        if comm.rank() == 0 {
            report(bytes, &figures);
        }
        Ok(figures)
    };
    SIZES.into_iter().map(measure).collect()
}

/// Sums of these are exact, and never 0.
fn value(rank: usize, at: usize) -> f32 {
    (1 + at * (rank + 1) % PERIOD) as f32
}

/// A kernel for the call is compiled when that repeats, and loaded when all ranks are idle.
fn warm_up(
    comm: &Communicator,
    stream: &Stream,
    mut call: impl FnMut() -> Result<()>,
) -> Result<()> {
    for _ in 0..5 {
        call()?;
        for _ in 0..2 {
            stream.synchronize().and_then(|()| comm.barrier())?;
        }
    }
    Ok(())
}

fn check(comm: &Communicator, graph: &Graph, output: &mut DeviceBuffer<f32>) -> Result<()> {
    output.copy_from_host(&vec![0.0; output.len()])?;
    comm.barrier().and_then(|()| graph.launch())?;
    let found = output.to_vec()?;
    comm.barrier()?;
    let sum = |at| (0..comm.ranks()).map(|rank| value(rank, at)).sum::<f32>().to_bits();
    let sums = Vec::from_iter((0..PERIOD.min(found.len())).map(sum));
    let periods = bytemuck::cast_slice::<f32, u32>(&found).chunks(PERIOD);
    if let Some(wrong) = periods.into_iter().position(|period| !sums.starts_with(period)) {
        panic!(
            "rank {} has wrong sums after element {} of {}",
            comm.rank(),
            wrong * PERIOD,
            found.len()
        );
    }
    Ok(())
}

/// The seconds that each takes. They take turns, so that a drift of the clocks hits all alike.
fn time(comm: &Communicator, stream: &Stream, graphs: &[Graph]) -> Result<Vec<f64>> {
    let mut samples = vec![[0.0; SAMPLES]; graphs.len()];
    for sample in 0..SAMPLES {
        for (graph, samples) in graphs.iter().zip(&mut samples) {
            // The first launch lines the ranks up on the GPU, and hides the second's cost on the host.
            comm.barrier().and_then(|()| graph.launch())?;
            samples[sample] = stream.time(|| graph.launch())?.as_secs_f64();
        }
    }
    comm.all_reduce(samples.as_flattened_mut(), Op::Max)?;
    let median = |mut samples: [f64; SAMPLES]| {
        *samples.select_nth_unstable_by(SAMPLES / 2, f64::total_cmp).1
    };
    Ok(samples.into_iter().map(median).collect())
}
