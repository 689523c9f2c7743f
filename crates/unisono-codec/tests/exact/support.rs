//! Codecs at each level, data for them, and calls that start from dirty buffers.

use bytemuck::{cast_slice, cast_slice_mut};
use fastrand::Rng;
use half::{bf16, f16};
use unisono_codec::{Configured, Refusal, Value, Values, ValuesMut, factory};
use unisono_compute::Simd;
use unisono_types::{DataType, Result};

pub(crate) const TYPES: [DataType; 3] = [DataType::F32, DataType::F16, DataType::Bf16];
const DIRT: u8 = 0xa5;

/// The reference, and then each level that this CPU has.
pub(crate) fn levels() -> impl Iterator<Item = Option<Simd>> {
    let available = Simd::ALL.iter().copied().filter(|simd| simd.is_available());
    [None].into_iter().chain(available.map(Some))
}

pub(crate) fn configure(
    name: &str,
    given: &[(&str, i64)],
    simd: Option<Simd>,
) -> Result<Configured, Refusal> {
    let given = given.iter().map(|&(key, value)| (key.into(), Value::Integer(value)));
    Configured::new(name, &factory(name).unwrap(), given.collect(), simd)
}

pub(crate) fn zfp(rate: i64, simd: Option<Simd>) -> Configured {
    configure("zfp", &[("rate", rate)], simd).unwrap()
}

pub(crate) fn ans(precision: i64, simd: Option<Simd>) -> Configured {
    configure("dietgpu", &[("probBits", precision)], simd).unwrap()
}

/// Values of any of the three types, which are equal if their bits are.
#[derive(Clone, PartialEq)]
pub(crate) struct Block {
    pub(crate) data_type: DataType,
    pub(crate) count: usize,
    words: Vec<u32>,
}

impl Block {
    pub(crate) fn dirty(data_type: DataType, count: usize) -> Self {
        Self { data_type, count, words: vec![u32::from_ne_bytes([DIRT; 4]); count] }
    }

    /// A 16-bit type takes the upper half of each.
    pub(crate) fn from_bits(data_type: DataType, bits: &[u32]) -> Self {
        let mut block = Self::dirty(data_type, bits.len());
        let size = data_type.size();
        for (value, bits) in block.values_mut().into_bytes().chunks_mut(size).zip(bits) {
            value.copy_from_slice(&bits.to_le_bytes()[4 - size..]);
        }
        block
    }

    pub(crate) fn rounded(data_type: DataType, values: &[f32]) -> Self {
        let round = |&value: &f32| match data_type {
            DataType::F16 => u32::from(f16::from_f32(value).to_bits()) << 16,
            DataType::Bf16 => u32::from(bf16::from_f32(value).to_bits()) << 16,
            _ => value.to_bits(),
        };
        Self::from_bits(data_type, &values.iter().map(round).collect::<Vec<_>>())
    }

    pub(crate) fn wide(values: &[f32]) -> Self {
        Self::rounded(DataType::F32, values)
    }

    pub(crate) fn floats(&self) -> &[f32] {
        cast_slice(&self.words)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.values().into_bytes()
    }

    pub(crate) fn values(&self) -> Values<'_> {
        match self.data_type {
            DataType::F16 => Values::F16(&cast_slice(&self.words)[..self.count]),
            DataType::Bf16 => Values::Bf16(&cast_slice(&self.words)[..self.count]),
            _ => Values::F32(cast_slice(&self.words)),
        }
    }

    pub(crate) fn values_mut(&mut self) -> ValuesMut<'_> {
        match self.data_type {
            DataType::F16 => ValuesMut::F16(&mut cast_slice_mut(&mut self.words)[..self.count]),
            DataType::Bf16 => ValuesMut::Bf16(&mut cast_slice_mut(&mut self.words)[..self.count]),
            _ => ValuesMut::F32(cast_slice_mut(&mut self.words)),
        }
    }
}

pub(crate) fn encode(configured: &Configured, block: &Block) -> Vec<u8> {
    let mut bytes = vec![DIRT; configured.codec.encoded_len(block.data_type, block.count)];
    let len = configured.codec.encode(block.values(), &[], &mut bytes).unwrap();
    bytes[..len].to_vec()
}

/// Decodes a block of the type and count of `like`.
pub(crate) fn decode(configured: &Configured, bytes: &[u8], like: &Block) -> Result<Block> {
    let mut block = Block::dirty(like.data_type, like.count);
    configured.codec.decode(bytes, &mut [], block.values_mut())?;
    Ok(block)
}

pub(crate) fn normal(rng: &mut Rng, count: usize) -> Vec<f32> {
    let mut draw = || {
        let radius = (-2.0 * (1.0 - rng.f64()).ln()).sqrt();
        (radius * (std::f64::consts::TAU * rng.f64()).cos()) as f32
    };
    (0..count).map(|_| draw()).collect()
}

/// Finite values whose quads take every path: any exponent, flat, sloping, sparse and extreme.
pub(crate) fn awkward(rng: &mut Rng, count: usize) -> Vec<f32> {
    const EDGES: [f32; 6] = [0.0, 1e-45, f32::MIN_POSITIVE, 1.0, 1.999_999_9, f32::MAX];
    let mut values = Vec::new();
    while values.len() < count {
        let scale = f32::from_bits(rng.u32(..f32::INFINITY.to_bits()));
        let fine = 0.5f32.powi(rng.i32(1..26));
        let (kind, level) = (rng.u8(..8), rng.f32() - 0.5);
        values.extend([-3.0f32, -1.0, 1.0, 3.0].map(|place| {
            let noise = 2.0 * rng.f32() - 1.0;
            match kind {
                0 => scale * (level + fine * noise),
                1 => scale * (level + place * 0.125 + fine * noise / 8.0),
                2 => scale * (level + place.abs() * 0.125 + fine * noise / 8.0),
                3 => scale * noise * f32::from(rng.bool()),
                4 => scale.copysign(noise),
                5 => EDGES[rng.usize(..EDGES.len())].copysign(noise),
                6 => 0f32.copysign(noise),
                _ => scale * noise,
            }
        }));
    }
    values.truncate(count);
    values
}
