//! What codecs make of normally distributed data, as weights and gradients nearly are.

use std::sync::LazyLock;

use unisono_codec::{BLOCK_LEN, Format, Input, Output, Scratch, Transcoding};
use unisono_compute::{Reducer, Simd, Source};
use unisono_types::{DataType, Operator, Result, bf16, f16};

use crate::Communicator;

const SAMPLE_LEN: usize = 8 * BLOCK_LEN;

static VALUES: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(0);
    let mut normal = || (0..12).map(|_| random.f32() - 0.5).sum();
    (0..SAMPLE_LEN).map(|_| normal()).collect()
});

/// How a compressed call does on normally distributed data.
#[derive(Clone, Copy, Debug)]
pub struct Fidelity {
    /// How many times smaller it is on the longest link.
    pub ratio: f64,
    /// The codecs' stated bounds on the norm of the error, over that of the result. Those of
    /// several encodings are taken to be independent.
    pub error_bound: f64,
}

impl Communicator {
    /// That of the latest call, if it was compressed and on `data_type`.
    pub fn last_fidelity(&self, data_type: DataType) -> Result<Option<Fidelity>> {
        let Some(label) = self.last_choice().and_then(|it| it.compressed) else { return Ok(None) };
        let codecs = label.treatment.codecs.into_iter().flatten();
        let codecs: Vec<_> =
            codecs.map(|it| &self.membership.compression.codecs[usize::from(it)]).collect();
        let Some(format) = codecs.last().and_then(|it| Format::new(it, data_type)) else {
            return Ok(None);
        };
        let block = &VALUES[..BLOCK_LEN];
        let bounds = codecs.iter().map(|it| {
            it.codec.error_bound(block, &vec![0.0; BLOCK_LEN * it.codec.memory().words()])
        });
        let norm = block.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>().sqrt();
        let error_bound = bounds.fold(0.0, f64::max) / norm * (label.encodings as f64).sqrt();
        Ok(Some(Fidelity { ratio: ratio(&format, self.settings().simd())?, error_bound }))
    }
}

/// The bytes of the same values in `f16`, `bf16` or `f32`.
pub(crate) fn sample(data_type: DataType) -> Vec<u8> {
    match data_type {
        DataType::F16 => VALUES.iter().flat_map(|&it| f16::from_f32(it).to_le_bytes()).collect(),
        DataType::Bf16 => VALUES.iter().flat_map(|&it| bf16::from_f32(it).to_le_bytes()).collect(),
        _ => bytemuck::cast_slice(&VALUES).to_vec(),
    }
}

/// How many times smaller those are as a frame.
pub(crate) fn ratio(format: &Format, simd: Simd) -> Result<f64> {
    let (data_type, sample) = (format.data_type, sample(format.data_type));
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
    let bytes = unsafe { encoding.run(SAMPLE_LEN, &mut Scratch::boxed()) }.map_err(|it| it.1)?;
    Ok(sample.len() as f64 / bytes as f64)
}
