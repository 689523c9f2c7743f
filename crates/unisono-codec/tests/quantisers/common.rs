//! Codecs from a line of settings, and data to give them.

use fastrand::Rng;
use unisono_codec::{Configured, Refusal, Value, Values, ValuesMut, factory};
use unisono_compute::Simd;
use unisono_types::DataType;

/// The recipe for gradients between hosts.
pub(crate) const GRADIENTS: &str = "sdp4bit groupCount=128 quantBits=4 hadamard=true";

/// Reads a line such as `taco groupSize=64 saturate=false`.
pub(crate) fn configure(line: &str, simd: Option<Simd>) -> Result<Configured, Refusal> {
    let mut words = line.split_whitespace();
    let name = words.next().unwrap();
    let setting = |word: &str| {
        let (key, text) = word.split_once('=').unwrap();
        let value = (text.parse().map(Value::Flag).ok())
            .or(text.parse().map(Value::Integer).ok())
            .or(text.parse().map(Value::Number).ok());
        (key.into(), value.unwrap_or(Value::Text(text.into())))
    };
    Configured::new(name, &factory(name).unwrap(), words.map(setting).collect(), simd)
}

/// Every kind of group with every combination of the other keys.
pub(crate) fn all_lines() -> Vec<String> {
    let mut lines = Vec::new();
    for group in [1, 7, 32, 96, 100, 128, 2048, 8192] {
        for flags in 0..16 {
            let [narrow, centred, hadamard, sub_add] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
            let bits = if narrow { 4 } else { 8 };
            let kind = if centred { "Asymmetric" } else { "Symmetric" };
            lines.push(format!(
                "sdp4bit groupCount={group} quantBits={bits} quantType={kind} \
                 hadamard={hadamard} subAdd={sub_add}"
            ));
        }
    }
    for group in [32, 64, 128, 256, 512] {
        for format in ["E4M3", "E5M2"] {
            for rest in [
                "",
                "targetRange=1 lambda=0",
                "targetRange=1e5 fp8MaxValue=1e9",
                "lambda=1e9 fp8MaxValue=1",
            ] {
                lines.push(format!("taco groupSize={group} fp8Format={format} {rest}"));
            }
        }
    }
    lines
}

/// A codec together with its memory.
pub(crate) struct Coder {
    pub(crate) configured: Configured,
    pub(crate) memory: Vec<f32>,
    count: usize,
}

impl Coder {
    pub(crate) fn new(line: &str, simd: Option<Simd>, count: usize) -> Self {
        let configured = configure(line, simd).unwrap();
        let memory = vec![0.0; count * configured.codec.memory().words()];
        Self { configured, memory, count }
    }

    pub(crate) fn best(line: &str, count: usize) -> Self {
        Self::new(line, Some(Simd::best()), count)
    }

    pub(crate) fn encoded_len(&self) -> usize {
        self.configured.codec.encoded_len(DataType::F32, self.count)
    }

    pub(crate) fn encode(&self, values: &[f32]) -> Vec<u8> {
        let mut bytes = vec![0xA5; self.encoded_len()];
        let written = self.configured.codec.encode(Values::F32(values), &self.memory, &mut bytes);
        assert_eq!(written.unwrap(), bytes.len());
        bytes
    }

    pub(crate) fn decode(&mut self, bytes: &[u8]) -> Vec<f32> {
        let mut values = vec![f32::NAN; self.count];
        self.configured.codec.decode(bytes, &mut self.memory, ValuesMut::F32(&mut values)).unwrap();
        values
    }

    pub(crate) fn round_trip(&mut self, values: &[f32]) -> Vec<f32> {
        self.decode(&self.encode(values))
    }

    pub(crate) fn error_bound(&self, values: &[f32]) -> f64 {
        self.configured.codec.error_bound(values, &self.memory)
    }
}

/// Nearly normal, as a sum of twelve uniform values, and the same on every machine.
pub(crate) fn normal(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| (0..12).map(|_| rng.f32()).sum::<f32>() - 6.0).collect()
}

/// Finite data of every kind that has a way of going wrong.
pub(crate) fn finite_samples(rng: &mut Rng, count: usize) -> Vec<Vec<f32>> {
    let bell = normal(rng, count);
    let mut each = |make: fn(&mut Rng, f32) -> f32| bell.iter().map(|&x| make(rng, x)).collect();
    vec![
        each(|_, x| x),
        each(|_, x| 1000.0 + x / 1000.0),
        each(|rng, x| if rng.u8(..40) == 0 { x * 1e4 } else { 0.0f32.copysign(x) }),
        each(|_, x| (x * 8.0).round() / 2.0),
        each(|_, _| f32::MAX),
        each(|_, _| f32::MIN),
        each(|_, x| f32::MAX.copysign(x)),
        each(|rng, x| (f32::MAX * rng.f32()).copysign(x)),
        each(|rng, x| f32::from_bits(rng.u32(..0x7F80_0000)).copysign(x)),
        each(|_, x| x * 1e-36),
        each(|rng, x| f32::from_bits(rng.u32(..0x0080_0000)).copysign(x)),
        each(|rng, x| f32::from_bits(rng.u32(..3)).copysign(x)),
    ]
}

/// The Euclidean norm of the difference.
pub(crate) fn distance(ours: &[f32], theirs: &[f32]) -> f64 {
    let squared = |(&a, &b): (&f32, &f32)| (f64::from(a) - f64::from(b)).powi(2);
    ours.iter().zip(theirs).map(squared).sum::<f64>().sqrt()
}

pub(crate) fn norm(values: &[f32]) -> f64 {
    distance(values, &vec![0.0; values.len()])
}

/// Normal data in which a few values are infinite or NaN, of either sign and with payloads.
pub(crate) fn spoilt(rng: &mut Rng, count: usize) -> Vec<f32> {
    let mut values = normal(rng, count);
    for _ in 0..count.div_ceil(300) {
        let bits = rng.choice([0x7F80_0000, 0xFF80_0000, 0x7FC0_0000, 0x7F80_0001, u32::MAX]);
        values[rng.usize(..count)] = f32::from_bits(bits.unwrap());
    }
    values
}

/// Bytes that no encoder wrote, rich in words that are odd as scales.
pub(crate) fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let odd = [0.0, -0.0, 1e-40, 1.0, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, -f32::NAN];
    let mut word = || odd.get(rng.usize(..24)).map_or(rng.u32(..), |it| it.to_bits());
    std::iter::repeat_with(|| word().to_le_bytes()).flatten().take(len).collect()
}

pub(crate) fn bits(values: &[f32]) -> &[u32] {
    bytemuck::cast_slice(values)
}

/// The reference, and each level that this CPU has.
pub(crate) fn versions() -> impl Iterator<Item = Option<Simd>> {
    let levels = Simd::ALL.iter().copied().filter(|simd| simd.is_available());
    [None].into_iter().chain(levels.map(Some))
}
