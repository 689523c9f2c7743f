//! `zfp`: the fixed-rate, one-dimensional format of the zfp library.
//!
//! Values are coded four at a time. zfp calls that a block; here it is a *quad*, as a block is what
//! a codec is given. `transform` turns a quad into an exponent and four coefficients, and as many
//! of their leading digits are sent as the rate has room for. `layout` says where they go.

mod bound;
mod layout;
mod packing;
mod reference;
mod slice;
mod transform;
mod vector;
mod walk;

use unisono_compute::Simd;
use unisono_types::{DataType, Error, Result};

use self::layout::Layout;
use crate::{Codec, Parameters, Values, ValuesMut};

/// A quad starts with a bit that says whether anything follows, and then its exponent.
const HEAD_BITS: usize = 9;
/// The digits of a coefficient.
const PLANES: u32 = 32;

const GPU_SOURCE: &str =
    concat!(include_str!("transform.cuh"), include_str!("planes.cuh"), include_str!("block.cuh"));

struct Zfp {
    quad_bits: usize,
    simd: Option<Simd>,
}

pub(crate) fn configure(parameters: &mut Parameters) -> Result<Box<dyn Codec>> {
    let rate = parameters.integer("rate", 1..=64, 4)? as usize;
    if 4 * rate < HEAD_BITS {
        parameters.remark("rate", "leaves room only for exponents, so finite values decode to 0");
    } else if rate >= 32 {
        parameters.remark("rate", "makes nothing smaller, since an f32 has 32 bits");
    }
    Ok(Box::new(Zfp { quad_bits: HEAD_BITS.max(4 * rate), simd: parameters.simd }))
}

impl Zfp {
    fn layout(&self, count: usize) -> Layout {
        Layout { quad_bits: self.quad_bits, quads: count.div_ceil(4) }
    }

    fn decode_into(&self, bytes: &[u8], adds: bool, values: &mut [f32]) -> Result<()> {
        let (stream, marks) = self.layout(values.len()).split(bytes)?;
        match self.simd {
            Some(simd) => vector::decode(simd, stream, marks, self.quad_bits, adds, values),
            None => reference::decode(stream, marks, self.quad_bits, adds, values),
        }
        Ok(())
    }
}

impl Codec for Zfp {
    fn encoded_len(&self, _: DataType, count: usize) -> usize {
        self.layout(count).len()
    }

    fn encode(&self, values: Values<'_>, _: &[f32], bytes: &mut [u8]) -> Result<usize> {
        let Values::F32(values) = values else { return Err(only_f32()) };
        let layout = self.layout(values.len());
        let (stream, marks) = layout.split_mut(bytes);
        match self.simd {
            Some(simd) => vector::encode(simd, values, self.quad_bits, stream, marks),
            None => reference::encode(values, self.quad_bits, stream, marks),
        }
        Ok(layout.len())
    }

    fn decode(&self, bytes: &[u8], _: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        let ValuesMut::F32(values) = values else { return Err(only_f32()) };
        self.decode_into(bytes, false, values)
    }

    fn decode_and_add(&self, bytes: &[u8], _: &mut [f32], sums: &mut [f32]) -> Result<()> {
        self.decode_into(bytes, true, sums)
    }

    fn error_bound(&self, values: &[f32], _: &[f32]) -> f64 {
        bound::of_block(values, self.quad_bits)
    }

    fn gpu_source(&self) -> Option<String> {
        Some(format!("constexpr u32 QUAD_BITS = {};\n{GPU_SOURCE}", self.quad_bits))
    }
}

fn only_f32() -> Error {
    Error::invalid_argument("zfp codes only f32")
}
