//! Kernels on the primitives. Ranks are threads, which share a GPU where there are too few.

mod channels;
mod executor;
mod failures;
mod manual;
mod pairs;
mod switch;

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, Zeroable};
use unisono::primitives::{Grid, Handle, Kernel, Proxy, RegisteredMemory, Semaphores};
use unisono::{Communicator, Gpu, Result, Stream};

pub(crate) const KERNEL: &str = include_str!("kernel.cu");
const BLOCKS: u32 = 3;
const GRID_THREADS: u32 = 64;

#[path = "../../../examples/06_fused_norm.rs"]
mod fused_norm;

#[test]
fn the_fused_example_runs() {
    let Some(_gpu) = Bench::take() else { return };
    fused_norm::main().unwrap();
}

/// The first GPU, for one test at a time: loading a kernel blocks while another test's waits.
struct Bench {
    gpu: Gpu,
    _turn: MutexGuard<'static, ()>,
}

impl Bench {
    fn take() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let gpu = Gpu::open(0).inspect_err(|error| unisono_stand_ins::skip_without_gpu(error));
        Some(Self { gpu: gpu.ok()?, _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) })
    }

    fn builder(&self) -> unisono::CommunicatorBuilder {
        crate::builder().gpu(&self.gpu).set("gpu_specialise", "off")
    }

    /// That many ranks, each on a GPU of its own as far as there are some with peer access.
    fn spread(&self, ranks: usize) -> Vec<unisono::CommunicatorBuilder> {
        (0..ranks).map(|rank| self.builder().gpu(&self.gpu_of(rank))).collect()
    }

    fn gpu_of(&self, rank: usize) -> Gpu {
        let ordinal = rank % Gpu::count().unwrap();
        let device = |ordinal| unisono_device::Device::open(ordinal).unwrap();
        let is_near = (0..ordinal).all(|other| device(ordinal).can_access(&device(other)));
        if is_near { Gpu::open(ordinal).unwrap() } else { self.gpu.clone() }
    }

    /// For a rank of [`Self::spread`].
    fn actor(&self, comm: Communicator) -> Actor {
        let gpu = self.gpu_of(comm.rank());
        Actor::new(comm, &gpu)
    }
}

#[derive(Clone, Copy)]
enum Scene {
    PutAndGet,
    Packets,
    Port,
    Switch,
    Wait,
    WaitForPackets,
    PutAt,
    Signal,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    memory: Handle,
    semaphores: Handle,
    proxy: Handle,
    everyone: Handle,
    scene: u32,
    peer: u32,
    room: usize,
    offset: usize,
    bytes: usize,
}

/// One rank, with all that the kernel takes.
struct Actor {
    comm: Communicator,
    stream: Stream,
    kernel: Kernel,
    memory: RegisteredMemory,
    semaphores: Semaphores,
    proxy: Proxy,
}

impl Actor {
    const ROOM: usize = 3 << 19;

    fn new(comm: Communicator, gpu: &Gpu) -> Self {
        let memory = RegisteredMemory::new(&comm, 5 * Self::ROOM).unwrap();
        Self::with_memory(comm, gpu, memory)
    }

    fn with_memory(comm: Communicator, gpu: &Gpu, memory: RegisteredMemory) -> Self {
        let (stream, kernel) =
            (gpu.stream().unwrap(), Kernel::compile(gpu, KERNEL, "run").unwrap());
        let proxy = Proxy::new(&comm).unwrap();
        // Last, since all ranks take part: none launches while another is still setting up.
        let semaphores = Semaphores::new(&comm, BLOCKS as usize).unwrap();
        Self { comm, stream, kernel, memory, semaphores, proxy }
    }

    fn arguments(&self, scene: Scene, offset: usize, bytes: usize) -> Arguments {
        Arguments {
            memory: self.memory.handle().unwrap(),
            semaphores: self.semaphores.handle().unwrap(),
            proxy: self.proxy.handle(),
            scene: scene as u32,
            peer: ((self.comm.rank() + 1) % self.comm.ranks()) as u32,
            room: Self::ROOM,
            offset,
            bytes,
            ..Zeroable::zeroed()
        }
    }

    fn enqueue(&self, blocks: u32, arguments: &Arguments) -> Result<()> {
        // SAFETY: they are the kernel's, and the tests wait for it before they drop the actor.
        unsafe { self.kernel.launch(&self.stream, Grid::new(blocks, GRID_THREADS), arguments) }
    }

    fn finish(&self) -> Result<()> {
        self.stream.synchronize().and_then(|()| self.comm.check())
    }

    fn perform(&self, arguments: &Arguments) -> Result<()> {
        self.enqueue(BLOCKS, arguments).and_then(|()| self.finish())
    }

    fn contents(&self, room: usize, offset: usize, bytes: usize) -> Vec<u8> {
        let mut contents = vec![0; bytes];
        self.memory.read(room * Self::ROOM + offset, &mut contents).unwrap();
        contents
    }
}
