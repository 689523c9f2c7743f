//! Random transcodings. The tests on a real GPU use them too.

mod host;
mod values;

use bytemuck::cast_slice;
use fastrand::Rng;
use unisono_codec::gpu::{Elements, Frame, Input, Job};
use unisono_codec::{BLOCK_LEN, Format};
use unisono_types::{DataType, Operator};

use self::host::rearrange;
use self::values::{typical, values};

pub(crate) const TYPES: [DataType; 3] = [DataType::F32, DataType::F16, DataType::Bf16];

/// What an operand or a memory starts as.
#[derive(Clone)]
pub(crate) struct Buffer {
    pub bytes: Vec<u8>,
    /// From a multiple of 16.
    pub shift: usize,
}

/// A job whose addresses are indices of buffers.
#[derive(Clone)]
pub(crate) struct Scenario<'a> {
    pub buffers: Vec<Buffer>,
    /// Its inputs and targets are the two below.
    pub job: Job<'a>,
    pub inputs: Vec<Input<'a>>,
    pub targets: Vec<Elements>,
}

impl<'a> Scenario<'a> {
    /// With no operands.
    pub(crate) fn new(data_type: DataType, len: usize) -> Self {
        const UNUSED: Input<'_> = Input::Raw(Elements { address: 0, wide: false, scaled: false });
        let job = Job::plain(data_type, len, &UNUSED, None, &[]);
        Self { buffers: Vec::new(), job, inputs: Vec::new(), targets: Vec::new() }
    }

    /// `formats` has at least one for `f32`.
    pub(crate) fn random(random: &mut Rng, formats: &'a [Format], most_blocks: usize) -> Self {
        let whole = BLOCK_LEN * random.usize(1..most_blocks);
        let lens = [0, random.usize(1..9), random.usize(1..700), whole + random.usize(..3) * 67];
        let mut it =
            Self::new(TYPES[random.usize(..3)], lens[[0, 1, 2, 2, 2, 3][random.usize(..6)]]);
        let data_type = it.job.data_type;
        it.job = Job {
            operator: [Operator::Sum, Operator::Avg, Operator::PreMulSum][random.usize(..3)],
            ranks: random.usize(1..8),
            scalar: u64::from(typical(random, data_type)),
            completes: random.bool(),
            salt: random.u32(..),
            tag: random.u16(..),
            ..it.job
        };
        let fits = |format: &&Format| [DataType::F32, data_type].contains(&format.data_type);
        let formats: Vec<_> = formats.iter().filter(fits).collect();
        for _ in 0..[1, 1, 2, 3, 9][random.usize(..5)] {
            let input = match random.bool() {
                true => Input::Raw(it.raw(random)),
                false => Input::Frame(it.encoded(formats[random.usize(..formats.len())], random)),
            };
            it.inputs.push(input);
        }
        if random.bool() {
            it.job.output = Some(it.room(formats[random.usize(..formats.len())], random));
        }
        it.targets = (0..random.usize(..3)).map(|_| it.raw(random)).collect();
        if let (Some(last), Input::Raw(first)) = (it.targets.last_mut(), it.inputs[0])
            && random.bool()
        {
            *last = first;
        }
        it
    }

    /// One that only encodes, and one that only decodes. Each has the memory, the frame and the values.
    pub(crate) fn there_and_back(format: &'a Format, len: usize, random: &mut Rng) -> [Self; 2] {
        let [mut there, mut back] = [(); 2].map(|()| Self::new(format.data_type, len));
        there.job.output = Some(there.room(format, random));
        there.inputs = vec![Input::Raw(there.aligned(random))];
        back.inputs = vec![Input::Frame(back.encoded(format, random))];
        back.targets = vec![back.aligned(random)];
        [there, back]
    }

    /// Flips a bit in one of the inputs that are frames, if it can, and returns which input that is.
    pub(crate) fn damage(&mut self, random: &mut Rng) -> Option<usize> {
        self.inputs.iter().enumerate().rev().find_map(|(position, input)| {
            let Input::Frame(frame) = input else { return None };
            let bytes = &mut self.buffers[frame.address as usize].bytes;
            let len = bytes.len();
            let at =
                [random.usize(..24), len.checked_sub(random.usize(1..30))?, random.usize(..len)];
            *bytes.get_mut(at[random.usize(..3)])? ^= 1 << random.u8(..8);
            Some(position)
        })
    }

    /// New elements, of either width and at any alignment.
    pub(crate) fn raw(&mut self, random: &mut Rng) -> Elements {
        let (wide, shift) = (random.bool(), [0, 0, 4, random.usize(..16)][random.usize(..4)]);
        let bytes =
            values(random, if wide { DataType::F32 } else { self.job.data_type }, self.job.len);
        Elements { address: self.add(bytes, shift), wide, scaled: random.bool() }
    }

    /// New elements of the job's type, at a multiple of 16.
    fn aligned(&mut self, random: &mut Rng) -> Elements {
        let bytes = values(random, self.job.data_type, self.job.len);
        Elements { address: self.add(bytes, 0), wide: false, scaled: false }
    }

    /// Room for a frame, full of junk.
    fn room(&mut self, format: &'a Format, random: &mut Rng) -> Frame<'a> {
        let junk = (0..format.bytes(self.job.len)).map(|_| random.u8(..)).collect();
        let memory: Vec<_> =
            (0..self.job.len * format.memory_words).map(|_| random.f32()).collect();
        let memory = self.add(cast_slice(&memory).to_vec(), 0);
        Frame { format, address: self.add(junk, 0), memory }
    }

    /// A new frame that the host has written. If its length varies, the last block is first.
    fn encoded(&mut self, format: &'a Format, random: &mut Rng) -> Frame<'a> {
        let mut sender = Self::new(format.data_type, self.job.len);
        let (frame, values) = (sender.room(format, random), sender.aligned(random));
        (sender.job.output, sender.job.salt) = (Some(frame), self.job.salt);
        sender.inputs.push(Input::Raw(values));
        let mut bytes = sender.on_host().unwrap().swap_remove(frame.address as usize);
        if format.varies {
            rearrange(&mut bytes, (0..self.job.len.div_ceil(BLOCK_LEN)).rev());
        }
        let memory = self.add(sender.buffers.swap_remove(frame.memory as usize).bytes, 0);
        Frame { format, address: self.add(bytes, 0), memory }
    }

    /// Gives `run` the job for buffers at these addresses.
    pub(crate) fn placed<T>(&self, addresses: &[u64], run: impl FnOnce(&Job<'_>) -> T) -> T {
        let at = |index: u64| addresses[index as usize];
        let raw = |it: &Elements| Elements { address: at(it.address), ..*it };
        let frame = |it: Frame<'a>| Frame { address: at(it.address), memory: at(it.memory), ..it };
        let input = |input: &Input<'a>| match input {
            Input::Raw(it) => Input::Raw(raw(it)),
            Input::Frame(it) => Input::Frame(frame(*it)),
        };
        let inputs = &self.inputs.iter().map(input).collect::<Vec<_>>();
        let targets = &self.targets.iter().map(raw).collect::<Vec<_>>();
        run(&Job { inputs, targets, output: self.job.output.map(frame), ..self.job })
    }

    fn add(&mut self, bytes: Vec<u8>, shift: usize) -> u64 {
        self.buffers.push(Buffer { bytes, shift });
        self.buffers.len() as u64 - 1
    }
}
