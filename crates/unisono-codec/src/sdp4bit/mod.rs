//! `sdp4bit`: integers of 4 or 8 bits, with a step for each group. See `docs/codecs/sdp4bit.md`.

mod reference;
mod scheme;
mod vector;

use unisono_compute::Simd;
use unisono_types::{DataType, Error, Result};

use self::scheme::Scheme;
use crate::grouped::Constant::{Count, Flag, Number};
use crate::grouped::{Delivery, ROW_LEN, floats, floats_mut, gpu_source, remark_if_set};
use crate::{BLOCK_LEN, Codec, Memory, Parameters, Values, ValuesMut};

const MOST_SLOTS: i64 = 1 << 16;

struct Sdp4Bit {
    scheme: Scheme,
    simd: Option<Simd>,
    memory: Memory,
}

pub(crate) fn configure(parameters: &mut Parameters) -> Result<Box<dyn Codec>> {
    let asked_len = parameters.integer("groupCount", 1..=i32::MAX.into(), 2048)? as usize;
    let bits = [8, 4][parameters.choice("quantBits", &["8", "4"])?];
    let is_centred = parameters.choice("quantType", &["Symmetric", "Asymmetric"])? == 1;
    let is_transformed = parameters.flag("hadamard", false)?;
    let is_difference = parameters.flag("subAdd", false)?;
    let slots = parameters.integer("pipelineSize", 1..=MOST_SLOTS, 1)? as usize;

    let group_len = asked_len.next_multiple_of(if is_transformed { ROW_LEN } else { 1 });
    if asked_len > BLOCK_LEN {
        parameters.remark("groupCount", format_args!("acts as {BLOCK_LEN}, the size of a block"));
    } else if group_len != asked_len {
        let reason = format!("`hadamard` transforms {ROW_LEN} values at a time");
        parameters.remark("groupCount", format_args!("acts as {group_len}, since {reason}"));
    }
    if !is_difference {
        remark_if_set(parameters, "pipelineSize", "without `subAdd`");
    }

    let group_len = group_len.min(BLOCK_LEN);
    Ok(Box::new(Sdp4Bit {
        scheme: Scheme { group_len, bits, is_centred, is_transformed, is_difference },
        simd: parameters.simd,
        memory: if is_difference { Memory::new(1, slots) } else { Memory::NONE },
    }))
}

impl Sdp4Bit {
    fn check(&self, count: usize, memory: &[f32], bytes: &[u8]) -> Result<()> {
        if self.scheme.is_difference && memory.len() != count {
            let message = format!("{count} values came with a memory of {}", memory.len());
            return Err(Error::invalid_argument(message));
        }
        self.scheme.layout(count).check(bytes)
    }

    fn deliver(
        &self,
        bytes: &[u8],
        memory: &mut [f32],
        targets: &mut [f32],
        delivery: Delivery,
    ) -> Result<()> {
        self.check(targets.len(), memory, bytes)?;
        match self.simd {
            Some(simd) => vector::decode(simd, self.scheme, bytes, memory, targets, delivery),
            None => reference::decode(self.scheme, bytes, memory, targets, delivery),
        }
        Ok(())
    }
}

impl Codec for Sdp4Bit {
    fn encoded_len(&self, _: DataType, count: usize) -> usize {
        self.scheme.layout(count).bytes()
    }

    fn encode(&self, values: Values<'_>, memory: &[f32], bytes: &mut [u8]) -> Result<usize> {
        let values = floats(values)?;
        self.check(values.len(), memory, bytes)?;
        match self.simd {
            Some(simd) => vector::encode(simd, self.scheme, values, memory, bytes),
            None => reference::encode(self.scheme, values, memory, bytes),
        }
        Ok(bytes.len())
    }

    fn decode(&self, bytes: &[u8], memory: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        self.deliver(bytes, memory, floats_mut(values)?, Delivery::Store)
    }

    fn decode_and_add(&self, bytes: &[u8], memory: &mut [f32], sums: &mut [f32]) -> Result<()> {
        self.deliver(bytes, memory, sums, Delivery::Add)
    }

    fn error_bound(&self, values: &[f32], memory: &[f32]) -> f64 {
        reference::error_bound(self.scheme, values, memory)
    }

    fn memory(&self) -> Memory {
        self.memory
    }

    fn gpu_source(&self) -> Option<String> {
        let scheme = self.scheme;
        let constants = [
            ("CODE_BITS", Count(scheme.bits)),
            ("GROUP_LEN", Count(scheme.group_len)),
            ("IS_CENTRED", Flag(scheme.is_centred)),
            ("IS_TRANSFORMED", Flag(scheme.is_transformed)),
            ("IS_DIFFERENCE", Flag(scheme.is_difference)),
            ("HEADROOM", Number(scheme.headroom())),
            ("SHRINKAGE", Number(scheme.shrinkage())),
        ];
        let body = concat!(include_str!("scales.cuh"), "\n", include_str!("warp.cuh"));
        Some(gpu_source(ROW_LEN, &constants, body))
    }
}
