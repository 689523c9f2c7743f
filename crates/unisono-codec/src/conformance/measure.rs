//! Measures a codec as collectives use it: through frames, with their checks and conversions.

use std::hint::black_box;
use std::time::Instant;

use bytemuck::{Pod, cast_slice_mut};
use fastrand::Rng;
use unisono_compute::{Reducer, Simd, Source, Target};
use unisono_types::{Error, Operator, Result};

use super::samples::{normal, stored, widened};
use crate::{Format, Input, Output, Scratch, Transcoding};

/// Too large for any cache.
pub const DEFAULT_BYTES: usize = 256 << 20;
/// The values in each frame.
const FRAME_LEN: usize = 1 << 20;
const RUNS: usize = 3;

/// What one thread makes of normally distributed values. Speeds count their own bytes, and are the
/// best of a few runs.
#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    /// The values' size.
    pub bytes: usize,
    /// The values' size over that of their frames.
    pub ratio: f64,
    /// The sum of the squared errors over that of the squared values.
    pub squared_error: f64,
    /// The largest error in one value.
    pub max_error: f64,
    /// With the sender's own decoding, if the codec has memory.
    pub encode_gb_per_s: f64,
    /// Into the element type.
    pub decode_gb_per_s: f64,
    /// A plain copy, for comparison.
    pub copy_gb_per_s: f64,
}

/// Measures on as many values as fit into `bytes`. A codec with memory makes its first call.
pub fn measure(format: &Format, bytes: usize, simd: Simd) -> Result<Measurement> {
    let (data_type, random) = (format.data_type, &mut Rng::with_seed(0));
    let count = bytes / data_type.size();
    if count == 0 {
        return Err(Error::invalid_argument(format!("{bytes} bytes hold no {data_type}")));
    }
    let bytes = count * data_type.size();
    let (mut values, mut decoded) = (allocate::<u8>(bytes)?, allocate::<u8>(bytes)?);
    let mut pieces = Vec::new();
    for values in values.chunks_mut(FRAME_LEN * data_type.size()) {
        let count = values.len() / data_type.size();
        values.copy_from_slice(&stored(data_type, (0..count).map(|_| normal(random))));
        let frame = allocate(format.bytes(count).div_ceil(size_of::<u128>()))?;
        pieces.push(Piece { count, frame, len: 0, memory: allocate(count * format.memory_words)? });
    }

    let reducer = Reducer::new(simd, data_type, Operator::Sum, 1)?;
    let mut coder = Coder { format, simd, reducer, scratch: Scratch::boxed() };
    let piece_bytes = FRAME_LEN * data_type.size();
    let copy_gb_per_s = speed(bytes, &mut pieces, |_| {
        black_box(&mut decoded).copy_from_slice(&values);
        Ok(())
    })?;
    let encode_gb_per_s = speed(bytes, &mut pieces, |pieces| {
        pieces
            .iter_mut()
            .zip(values.chunks(piece_bytes))
            .try_for_each(|it| coder.encode(it.0, it.1))
    })?;
    decoded.fill(0);
    let decode_gb_per_s = speed(bytes, &mut pieces, |pieces| {
        let mut pairs = pieces.iter_mut().zip(decoded.chunks_mut(piece_bytes));
        pairs.try_for_each(|(piece, values)| coder.decode(piece, values))
    })?;

    let (mut squared_errors, mut squares, mut max_error) = (0.0, 0.0, 0f64);
    for (value, decoded) in widened(data_type, &values).zip(widened(data_type, &decoded)) {
        let (value, error) = (f64::from(value), f64::from(value) - f64::from(decoded));
        squares += value * value;
        squared_errors += error * error;
        max_error = max_error.max(error.abs());
    }
    Ok(Measurement {
        bytes,
        ratio: bytes as f64 / pieces.iter().map(|piece| piece.len).sum::<usize>() as f64,
        squared_error: squared_errors / squares,
        max_error,
        encode_gb_per_s,
        decode_gb_per_s,
        copy_gb_per_s,
    })
}

/// One frame, and the codec's memory for it.
struct Piece {
    count: usize,
    frame: Vec<u128>,
    len: usize,
    memory: Vec<f32>,
}

struct Coder<'a> {
    format: &'a Format,
    simd: Simd,
    reducer: Reducer,
    scratch: Box<Scratch>,
}

impl Coder<'_> {
    fn encode(&mut self, piece: &mut Piece, values: &[u8]) -> Result<()> {
        let input = Input::Raw(Source { address: values.as_ptr(), wide: false, scaled: false });
        let address = cast_slice_mut::<_, u8>(&mut piece.frame).as_mut_ptr();
        let output = Output { format: self.format, address, memory: piece.memory.as_mut_ptr() };
        // SAFETY: the piece was made for these values.
        piece.len = unsafe { self.run(input, Some(output), &[], piece.count) }?;
        Ok(())
    }

    fn decode(&mut self, piece: &mut Piece, values: &mut [u8]) -> Result<()> {
        let input =
            Input::Frame(self.format, piece.frame.as_ptr().cast(), piece.memory.as_mut_ptr());
        let target = Target { address: values.as_mut_ptr(), wide: false, streaming: false };
        // SAFETY: the piece was made for as many values.
        unsafe { self.run(input, None, &[target], piece.count) }.map(drop)
    }

    /// # Safety
    /// As for [`Transcoding::run`].
    unsafe fn run(
        &mut self,
        input: Input,
        output: Option<Output>,
        targets: &[Target],
        count: usize,
    ) -> Result<usize> {
        let transcoding = Transcoding {
            data_type: self.format.data_type,
            reducer: &self.reducer,
            simd: self.simd,
            inputs: &[input],
            output,
            targets,
            scalar_bits: 0,
            completes: false,
            salt: 0,
        };
        // SAFETY: the caller's contract.
        unsafe { transcoding.run(count, &mut self.scratch) }.map_err(|(_, error)| error)
    }
}

/// In GB/s. Each run starts with fresh memory.
fn speed(
    bytes: usize,
    pieces: &mut [Piece],
    mut run: impl FnMut(&mut [Piece]) -> Result<()>,
) -> Result<f64> {
    let mut least = u128::MAX;
    for _ in 0..RUNS {
        pieces.iter_mut().for_each(|piece| piece.memory.fill(0.0));
        let start = Instant::now();
        run(pieces)?;
        least = least.min(start.elapsed().as_nanos());
    }
    Ok(bytes as f64 / least.max(1) as f64)
}

fn allocate<T: Pod>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|cause| Error::system("hold data of this size", cause))?;
    items.resize(len, T::zeroed());
    Ok(items)
}
