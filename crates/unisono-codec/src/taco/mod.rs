//! `taco`: FP8 codes of each group's Hadamard transform. See `docs/codecs/taco.md`.

mod fp8;
mod reference;
mod scheme;
mod vector;

use unisono_compute::Simd;
use unisono_types::{DataType, Result};

use self::fp8::Fp8;
use self::scheme::{GREATEST_GAIN, LEAST_GAIN, Scheme};
use crate::grouped::Constant::{Count, Flag, Number};
use crate::grouped::{Delivery, floats, floats_mut, gpu_source, remark_if_set};
use crate::{Codec, Parameters, Values, ValuesMut};

/// The limit of the numeric keys. Within it, no step of the codec overflows.
const LARGEST_NUMBER: f64 = 1e9;

struct Taco {
    scheme: Scheme,
    simd: Option<Simd>,
}

pub(crate) fn configure(parameters: &mut Parameters) -> Result<Box<dyn Codec>> {
    let fp8 = [Fp8::E4M3, Fp8::E5M2][parameters.choice("fp8Format", &["E4M3", "E5M2"])?];
    let saturates = parameters.flag("saturate", true)?;
    let group_size = parameters.choice("groupSize", &["128", "32", "64", "256", "512"])?;
    let target_range = parameters.number("targetRange", 1.0..=LARGEST_NUMBER, 448.0)? as f32;
    let lambda = parameters.number("lambda", 0.0..=LARGEST_NUMBER, 1e-6)? as f32;
    let fp8_max =
        parameters.number("fp8MaxValue", 0.0..=LARGEST_NUMBER, fp8.largest.into())? as f32;

    let largest = fp8.largest;
    if target_range <= largest {
        let reason = format!("while `targetRange` is at most {largest}, since no code overflows");
        remark_if_set(parameters, "saturate", &reason);
    } else {
        let outcome = if saturates { "is clipped" } else { "may overflow, and make the group NaN" };
        let remark = format!("is above {largest}, so a group's largest coefficient {outcome}");
        parameters.remark("targetRange", remark);
    }

    let group_len = [128, 32, 64, 256, 512][group_size];
    let scheme = Scheme {
        fp8,
        saturates,
        group_len,
        normaliser: (group_len as f64).sqrt().recip() as f32,
        target_range,
        lambda,
        target_rms: if fp8_max == 0.0 { largest } else { fp8_max },
    };
    Ok(Box::new(Taco { scheme, simd: parameters.simd }))
}

impl Taco {
    fn deliver(&self, bytes: &[u8], targets: &mut [f32], delivery: Delivery) -> Result<()> {
        self.scheme.layout(targets.len()).check(bytes)?;
        match self.simd {
            Some(simd) => vector::decode(simd, self.scheme, bytes, targets, delivery),
            None => reference::decode(self.scheme, bytes, targets, delivery),
        }
        Ok(())
    }
}

impl Codec for Taco {
    fn encoded_len(&self, _: DataType, count: usize) -> usize {
        self.scheme.layout(count).bytes()
    }

    fn encode(&self, values: Values<'_>, _: &[f32], bytes: &mut [u8]) -> Result<usize> {
        let values = floats(values)?;
        self.scheme.layout(values.len()).check(bytes)?;
        match self.simd {
            Some(simd) => vector::encode(simd, self.scheme, values, bytes),
            None => reference::encode(self.scheme, values, bytes),
        }
        Ok(bytes.len())
    }

    fn decode(&self, bytes: &[u8], _: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        self.deliver(bytes, floats_mut(values)?, Delivery::Store)
    }

    fn decode_and_add(&self, bytes: &[u8], _: &mut [f32], sums: &mut [f32]) -> Result<()> {
        self.deliver(bytes, sums, Delivery::Add)
    }

    fn error_bound(&self, values: &[f32], _: &[f32]) -> f64 {
        reference::error_bound(self.scheme, values)
    }

    fn gpu_source(&self) -> Option<String> {
        let scheme = self.scheme;
        let constants = [
            ("CODE_BITS", Count(8)),
            ("GROUP_LEN", Count(scheme.group_len)),
            ("FP8_MANTISSA_BITS", Count(scheme.fp8.mantissa_bits as usize)),
            ("FP8_LEAST_NORMAL", Number(scheme.fp8.least_normal)),
            ("FP8_OVERFLOW", Number(scheme.fp8.overflow)),
            ("SATURATES", Flag(scheme.saturates)),
            ("NORMALISER", Number(scheme.normaliser)),
            ("TARGET_RANGE", Number(scheme.target_range)),
            ("LAMBDA", Number(scheme.lambda)),
            ("TARGET_RMS", Number(scheme.target_rms)),
            ("LEAST_GAIN", Number(LEAST_GAIN)),
            ("GREATEST_GAIN", Number(GREATEST_GAIN)),
        ];
        Some(gpu_source(scheme.group_len, &constants, include_str!("warp.cuh")))
    }
}
