//! The values that codecs are tried on.

use std::f32::consts::TAU;

use fastrand::Rng;
use half::{bf16, f16};
use unisono_types::{DataType, named_enum};

named_enum! {
    /// Finite values of a kind that some codecs get wrong.
    pub(super) enum Shape: "shape" {
        Normal = "normal",
        Zero = "zero",
        Equal = "equal",
        Smooth = "smooth",
        Offset = "offset",
        Spiky = "spiky",
        Ranging = "wide-ranging",
        Tiny = "subnormal",
        Huge = "huge",
    }
}

impl Shape {
    /// Values that `data_type` holds exactly.
    pub(super) fn values(self, data_type: DataType, count: usize) -> Vec<f32> {
        let (least_normal, largest) = match data_type {
            DataType::F16 => (f16::MIN_POSITIVE.to_f32(), f16::MAX.to_f32()),
            DataType::Bf16 => (f32::MIN_POSITIVE, bf16::MAX.to_f32()),
            _ => (f32::MIN_POSITIVE, f32::MAX),
        };
        let random = &mut Rng::with_seed(count as u64);
        let value = |index: usize| match self {
            Self::Normal => normal(random),
            Self::Zero => 0f32.copysign(normal(random)),
            Self::Equal => -0.7,
            Self::Smooth => (index as f32 / 50.0).sin(),
            Self::Offset => 1000.0 + normal(random),
            Self::Spiky => normal(random) * if random.u8(..100) == 0 { 1e3 } else { 1e-2 },
            Self::Ranging => normal(random) * largest.powf(1.6 * random.f32() - 0.8),
            Self::Tiny => normal(random) * least_normal / 8.0,
            Self::Huge => normal(random).clamp(-1.0, 1.0) * largest,
        };
        rounded(data_type, (0..count).map(value))
    }
}

/// From the standard normal distribution, by Box and Muller's method.
pub(super) fn normal(random: &mut Rng) -> f32 {
    (-2.0 * (1.0 - random.f32()).ln()).sqrt() * (TAU * random.f32()).cos()
}

pub(super) fn rounded(data_type: DataType, values: impl Iterator<Item = f32>) -> Vec<f32> {
    widened(data_type, &stored(data_type, values)).collect()
}

/// The bytes of `values` as `data_type`.
pub(super) fn stored(data_type: DataType, values: impl Iterator<Item = f32>) -> Vec<u8> {
    match data_type {
        DataType::F16 => values.flat_map(|it| f16::from_f32(it).to_ne_bytes()).collect(),
        DataType::Bf16 => values.flat_map(|it| bf16::from_f32(it).to_ne_bytes()).collect(),
        _ => values.flat_map(f32::to_ne_bytes).collect(),
    }
}

pub(super) fn widened(data_type: DataType, bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.chunks_exact(data_type.size()).map(move |element| match data_type {
        DataType::F16 => bytemuck::pod_read_unaligned::<f16>(element).to_f32(),
        DataType::Bf16 => bytemuck::pod_read_unaligned::<bf16>(element).to_f32(),
        _ => bytemuck::pod_read_unaligned(element),
    })
}
