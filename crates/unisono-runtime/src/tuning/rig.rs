//! Buffers on which a rank tries calls: on its GPU if it has one, and else on the host.

use std::sync::Arc;
use std::time::{Duration, Instant};

use unisono_codec::{Format, Input, Output, Scratch, Transcoding};
use unisono_compute::{Reducer, Simd, Source};
use unisono_device::{Memory, Stream};
use unisono_types::{DataType, Error, Operator, Result, bf16};

use crate::{Call, Communicator, DeviceRegion, Queue, Region};

/// The input repeats after this many values.
const SAMPLE_LEN: usize = 1 << 16;

pub(super) struct Rig<'a> {
    comm: &'a Communicator,
    stream: Option<Stream>,
    /// An input of `f32`, one of `bf16`, and the output.
    buffers: Vec<Buffer>,
    bytes: usize,
    samples: [Vec<u8>; 2],
}

enum Buffer {
    Host(Box<[u32]>),
    Gpu(Arc<Memory>),
}

impl<'a> Rig<'a> {
    pub(super) fn new(comm: &'a Communicator) -> Result<Self> {
        // Near enough to normal, as weights and gradients are.
        let mut random = fastrand::Rng::with_seed(0);
        let mut bell = || (0..4).map(|_| random.f32() - 0.5).sum::<f32>();
        let values: Vec<f32> = (0..SAMPLE_LEN).map(|_| bell()).collect();
        let halves: Vec<bf16> = values.iter().map(|&value| bf16::from_f32(value)).collect();
        let samples =
            [bytemuck::cast_slice(&values).to_vec(), bytemuck::cast_slice(&halves).to_vec()];
        let stream = comm.device().map(|gpu| gpu.stream()).transpose()?;
        Ok(Self { comm, stream, buffers: Vec::new(), bytes: 0, samples })
    }

    /// The largest buffer that this rank can afford to try.
    pub(super) fn most_bytes(&self) -> usize {
        let on_host = || {
            let system = rustix::system::sysinfo();
            system.totalram as usize * system.mem_unit as usize
        };
        let memory = self.comm.device().map_or_else(on_host, |gpu| gpu.total_memory());
        memory / 16 / self.comm.membership.neighbours().len()
    }

    /// How many times smaller its inputs are as such frames.
    pub(super) fn ratio_of(&self, format: &Format) -> Result<f64> {
        let (data_type, simd) = (format.data_type, Simd::best());
        let sample = &self.samples[usize::from(data_type != DataType::F32)];
        let mut frame = vec![0u128; format.bytes(SAMPLE_LEN).div_ceil(size_of::<u128>())];
        let mut memory = vec![0.0; SAMPLE_LEN * format.memory_words];
        let encoding = Transcoding {
            data_type,
            reducer: &Reducer::new(simd, data_type, Operator::Sum, 1)?,
            simd,
            inputs: &[Input::Raw(Source { address: sample.as_ptr(), wide: false, scaled: false })],
            output: Some(Output {
                format,
                address: frame.as_mut_ptr().cast(),
                memory: memory.as_mut_ptr(),
            }),
            targets: &[],
            scalar_bits: 0,
            completes: false,
            salt: 0,
        };
        // SAFETY: the sample, the frame and the memory are for that many values.
        let bytes =
            unsafe { encoding.run(SAMPLE_LEN, &mut Scratch::boxed()) }.map_err(|it| it.1)?;
        Ok(sample.len() as f64 / bytes as f64)
    }

    pub(super) fn reserve(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes {
            self.buffers.clear();
            self.bytes = bytes.next_multiple_of(self.samples[0].len());
            let fillings = [&self.samples[0], &self.samples[1], &self.samples[0]];
            self.buffers =
                fillings.into_iter().map(|it| self.filled_with(it)).collect::<Result<_>>()?;
        }
        Ok(())
    }

    pub(super) fn input(&mut self, data_type: DataType, bytes: usize) -> Region {
        self.region(usize::from(data_type != DataType::F32), bytes)
    }

    pub(super) fn output(&mut self, bytes: usize) -> Region {
        self.region(2, bytes)
    }

    /// Runs `calls`, which are on its buffers and have their treatments, as one group.
    pub(super) fn time(&self, calls: &[Call]) -> Result<Duration> {
        let start = Instant::now();
        // SAFETY: nothing else uses the buffers, and the calls end in here.
        unsafe { self.comm.prepare_treated(calls)?.run()? };
        self.stream.iter().try_for_each(Stream::synchronize)?;
        Ok(start.elapsed())
    }

    fn region(&mut self, index: usize, bytes: usize) -> Region {
        assert!(bytes <= self.bytes, "room is reserved first");
        match (&mut self.buffers[index], &self.stream) {
            (Buffer::Host(words), _) => Region::host(words.as_mut_ptr().expose_provenance(), bytes),
            (Buffer::Gpu(memory), stream) => {
                let on = |stream: &Stream| DeviceRegion {
                    stream: Queue::Gpu(stream.clone()),
                    owner: Some(memory.clone()),
                };
                Region {
                    address: memory.address() as usize,
                    bytes,
                    device: stream.as_ref().map(on),
                }
            }
        }
    }

    fn filled_with(&self, sample: &[u8]) -> Result<Buffer> {
        let bytes = self.bytes;
        let Some(stream) = &self.stream else {
            let refused = |()| {
                Error::system(format_args!("allocate {bytes} bytes for tuning"), "out of memory")
            };
            let mut words =
                bytemuck::try_zeroed_slice_box::<u32>(bytes / size_of::<u32>()).map_err(refused)?;
            bytemuck::cast_slice_mut(&mut words)
                .chunks_mut(sample.len())
                .for_each(|it| it.copy_from_slice(sample));
            return Ok(Buffer::Host(words));
        };
        let (memory, mut filled) = (Memory::allocate(stream.device(), bytes)?, sample.len());
        // SAFETY: the memory is new, and a whole number of samples long.
        unsafe {
            stream.upload(memory.address(), sample)?;
            while filled < bytes {
                stream.copy(
                    memory.address() + filled as u64,
                    memory.address(),
                    filled.min(bytes - filled),
                )?;
                filled *= 2;
            }
        }
        stream.synchronize().map(|()| Buffer::Gpu(memory))
    }
}
