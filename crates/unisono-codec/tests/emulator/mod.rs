//! Tests a codec's GPU source with no GPU: g++ compiles it, and fibers stand in for a warp's lanes.

// Each test program uses a part of it.
#![allow(dead_code)]

pub(crate) mod guarded;
pub(crate) mod program;

use bytemuck::{cast_slice, cast_slice_mut};
use fastrand::Rng;
use unisono_codec::gpu::Coders;
use unisono_codec::{Configured, Format, Values, ValuesMut};
use unisono_device::kernel::compile_frame_coder_by;
use unisono_device::{compile, nvrtc_info};
use unisono_types::DataType;

use self::guarded::Guarded;
use self::program::Program;

/// As in `block.cpp`.
#[repr(C)]
struct Call {
    values: *mut u8,
    memory: *mut u8,
    bytes: *mut u8,
    shared: *mut u8,
    count: u32,
    len: u32,
    decodes: u32,
    outcome: u32,
}

/// Checks that the source encodes each block to the host's bytes, decodes those to the host's bits
/// and memory, and stays within its buffers when they are damaged.
///
/// The blocks have one type, which the codec is given as it is. Those of one length follow each other
/// in the same memory.
pub(crate) fn assert_gpu_source_matches(configured: &Configured, blocks: &[Values<'_>]) {
    let (codec, data_type) = (&*configured.codec, blocks[0].data_type());
    let mut emulated = Emulated::new(configured, data_type);
    let mut memories = std::collections::HashMap::new();
    for (index, &values) in blocks.iter().enumerate() {
        let (count, raw) = (values.count(), values.into_bytes());
        let case = format!("{configured:?}, block {index} of {count} {data_type}");
        let memory: &mut Vec<f32> =
            memories.entry(count).or_insert_with(|| vec![0.0; count * codec.memory().words()]);
        let most = codec.encoded_len(data_type, count);

        let mut room = vec![0_u128; most.div_ceil(16)];
        let bytes = &mut cast_slice_mut(&mut room)[..most];
        let len = codec.encode(values, memory, bytes).unwrap();
        let bytes = &bytes[..len];
        assert_same(&emulated.encode(raw, memory, most), bytes, &format!("encoding {case}"));

        for mut damaged in [bytes.to_vec(), vec![0xff; most], vec![0; most]] {
            for _ in 0..damaged.len().min(4) {
                let reach = damaged.len().min(1 << emulated.random.u32(2..16));
                damaged[emulated.random.usize(..reach)] = emulated.random.u8(..);
            }
            if codec.varies_in_length() && emulated.random.bool() {
                damaged.truncate(emulated.random.usize(..=damaged.len()));
            }
            emulated.decode(&damaged, memory, count);
        }

        let decoded = emulated.decode(bytes, memory, count);
        let (decoded, remembered) = decoded.unwrap_or_else(|| panic!("refused {case}"));
        let mut room = vec![0_u32; count];
        let expected = &mut cast_slice_mut(&mut room)[..raw.len()];
        codec.decode(bytes, memory, typed(expected, data_type)).unwrap();
        assert_same(&decoded, expected, &format!("decoding {case}"));
        assert_same(&remembered, cast_slice(memory), &format!("the memory after {case}"));
    }
}

/// Checks that NVRTC takes the source, for an old GPU and a new one.
pub(crate) fn assert_gpu_source_compiles(configured: &Configured, data_type: DataType) {
    if let Err(reason) = nvrtc_info() {
        assert!(std::env::var_os("CI").is_none(), "{reason}");
        return eprintln!("skipped: {reason}");
    }
    let format = Format::new(configured, data_type).unwrap();
    for capability in [(7, 5), (9, 0)] {
        let images = compile_frame_coder_by(&format, &|source| compile(source, capability));
        images.unwrap_or_else(|error| panic!("{error}"));
    }
}

/// One codec's source, for one type.
pub(crate) struct Emulated {
    program: Program,
    data_type: DataType,
    random: Rng,
}

impl Emulated {
    pub(crate) fn new(configured: &Configured, data_type: DataType) -> Self {
        let coders = Coders::new(&[Format::new(configured, data_type).unwrap()]).unwrap();
        let program = Program::compile(include_str!("block.cpp"), &coders);
        Self { program, data_type, random: Rng::with_seed(1) }
    }

    /// `most` is the codec's `encoded_len`.
    pub(crate) fn encode(&mut self, values: &[u8], memory: &[f32], most: usize) -> Vec<u8> {
        let given = [Guarded::new(values), Guarded::new(cast_slice(memory))];
        let bytes = Guarded::junk(most.next_multiple_of(16), &mut self.random);
        let len = self.call([&given[0], &given[1], &bytes], None) as usize;
        assert!(len <= most, "it wrote {len} bytes, having promised {most}");
        assert!(given[0].contents() == values, "encoding has changed the values");
        assert!(given[1].contents() == cast_slice(memory), "encoding has changed the memory");
        bytes.contents()[..len].to_vec()
    }

    /// The bytes of the values and of the memory, unless it refuses.
    pub(crate) fn decode(
        &mut self,
        bytes: &[u8],
        memory: &[f32],
        count: usize,
    ) -> Option<(Vec<u8>, Vec<u8>)> {
        let values = Guarded::junk(count * self.data_type.size(), &mut self.random);
        let (memory, given) = (Guarded::new(cast_slice(memory)), Guarded::new(bytes));
        let is_taken = self.call([&values, &memory, &given], Some(bytes.len())) != 0;
        assert!(given.contents() == bytes, "decoding has changed the bytes");
        is_taken.then_some((values.contents().to_vec(), memory.contents().to_vec()))
    }

    fn call(&mut self, [values, memory, bytes]: [&Guarded; 3], decoded_len: Option<usize>) -> u32 {
        let shared = Guarded::junk(self.program.shared_bytes(), &mut self.random);
        let mut call = Call {
            values: values.address(),
            memory: memory.address(),
            bytes: bytes.address(),
            shared: shared.address(),
            count: (values.contents().len() / self.data_type.size()) as u32,
            len: decoded_len.unwrap_or(0) as u32,
            decodes: decoded_len.is_some().into(),
            outcome: 0,
        };
        // SAFETY: the program is `block.cpp`.
        let ran = unsafe { self.program.run(&mut call, self.random.u32(..)) };
        ran.unwrap_or_else(|fault| panic!("{fault}, with {} values", call.count));
        shared.contents();
        call.outcome
    }
}

#[track_caller]
pub(crate) fn assert_same(emulated: &[u8], host: &[u8], what: &str) {
    if let Some(at) = emulated.iter().zip(host).position(|(one, other)| one != other) {
        let [emulated, host] = [emulated, host].map(|it| &it[at..it.len().min(at + 16)]);
        panic!("{what}: from byte {at}, the GPU has {emulated:02x?} and the host {host:02x?}");
    }
    assert_eq!(emulated.len(), host.len(), "{what}: the lengths on the GPU and on the host");
}

fn typed(bytes: &mut [u8], data_type: DataType) -> ValuesMut<'_> {
    match data_type {
        DataType::F16 => ValuesMut::F16(cast_slice_mut(bytes)),
        DataType::Bf16 => ValuesMut::Bf16(cast_slice_mut(bytes)),
        _ => ValuesMut::F32(cast_slice_mut(bytes)),
    }
}
