//! A plugin's configured codec, as a [`Codec`].

use std::ptr;

use unisono_types::{DataType, Error, Result};

use super::abi::{self, checked, type_bit};
use super::{Plugin, reading};
use crate::{BLOCK_LEN, Codec, Memory, Parameters, Values, ValuesMut};

pub(super) struct Instance {
    plugin: Plugin,
    handle: abi::Handle,
    types: u32,
    is_lossless: bool,
    varies_in_length: bool,
    memory: Memory,
    gpu_source: Option<String>,
}

// SAFETY: the header lets any thread make any call.
unsafe impl Send for Instance {}
// SAFETY: also at the same time.
unsafe impl Sync for Instance {}

impl Instance {
    pub(super) fn create(plugin: Plugin, parameters: &mut Parameters) -> Result<Self> {
        let mut traits = abi::Traits {
            size: size_of::<abi::Traits>() as u32,
            types: abi::ALL_TYPES,
            is_lossless: 0,
            varies_in_length: 0,
            memory_words: 0,
            memory_slots: 1,
            gpu_source: ptr::null(),
        };
        let mut handle = ptr::null_mut();
        reading::lend(parameters, |parameters| {
            // SAFETY: the header's contract.
            checked(|error| unsafe {
                (plugin.create)(parameters, &mut traits, &mut handle, error)
            })?;
            Ok(Self {
                plugin,
                handle,
                types: traits.types,
                is_lossless: traits.is_lossless != 0,
                varies_in_length: traits.varies_in_length != 0,
                memory: Memory::new(traits.memory_words as usize, traits.memory_slots as usize),
                // SAFETY: the header's contract.
                gpu_source: unsafe { abi::string(traits.gpu_source) },
            })
        })
    }

    fn is_block(&self, count: usize, memory: &[f32]) -> bool {
        (1..=BLOCK_LEN).contains(&count) && memory.len() == count * self.memory.words()
    }

    /// Checks what the header promises a plugin, which follows its pointers blindly.
    fn admit(&self, data_type: DataType, count: usize, memory: &[f32], bytes: &[u8]) -> Result<()> {
        let has_room = || match self.encoded_len(data_type, count) {
            most if self.varies_in_length => bytes.len() <= most,
            most => bytes.len() == most,
        };
        let is_taken = data_type == DataType::F32 || self.is_lossless && self.supports(data_type);
        let is_aligned = bytes.is_empty() || bytes.as_ptr().addr().is_multiple_of(16);
        if is_taken && is_aligned && self.is_block(count, memory) && has_room() {
            return Ok(());
        }
        Err(no_block(data_type, count, bytes))
    }
}

impl Codec for Instance {
    fn encoded_len(&self, data_type: DataType, count: usize) -> usize {
        // SAFETY: the handle is live.
        unsafe { (self.plugin.encoded_len)(self.handle, type_bit(data_type), count) }
    }

    fn encode(&self, values: Values<'_>, memory: &[f32], bytes: &mut [u8]) -> Result<usize> {
        let (data_type, count, mut len) = (values.data_type(), values.count(), bytes.len());
        self.admit(data_type, count, memory, bytes)?;
        if len < self.encoded_len(data_type, count) {
            return Err(no_block(data_type, count, bytes));
        }
        let (bit, values) = (type_bit(data_type), values.into_bytes().as_ptr());
        let (memory, bytes) = (memory.as_ptr(), bytes.as_mut_ptr());
        // SAFETY: the arguments have been admitted.
        checked(|error| unsafe {
            (self.plugin.encode)(self.handle, bit, values, count, memory, bytes, &mut len, error)
        })?;
        Ok(len)
    }

    fn decode(&self, bytes: &[u8], memory: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        let (data_type, count) = (values.data_type(), values.count());
        self.admit(data_type, count, memory, bytes)?;
        let (bit, values) = (type_bit(data_type), values.into_bytes().as_mut_ptr());
        let (bytes, len, memory) = (bytes.as_ptr(), bytes.len(), memory.as_mut_ptr());
        // SAFETY: the arguments have been admitted.
        checked(|error| unsafe {
            (self.plugin.decode)(self.handle, bytes, len, memory, bit, values, count, error)
        })
    }

    fn decode_and_add(&self, bytes: &[u8], memory: &mut [f32], sums: &mut [f32]) -> Result<()> {
        self.admit(DataType::F32, sums.len(), memory, bytes)?;
        let Some(decode_and_add) = self.plugin.decode_and_add else {
            let values = &mut [0.0; BLOCK_LEN][..sums.len()];
            self.decode(bytes, memory, ValuesMut::F32(values))?;
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += *value);
            return Ok(());
        };
        let (bytes, len, memory) = (bytes.as_ptr(), bytes.len(), memory.as_mut_ptr());
        // SAFETY: the arguments have been admitted.
        checked(|error| unsafe {
            decode_and_add(self.handle, bytes, len, memory, sums.as_mut_ptr(), sums.len(), error)
        })
    }

    fn error_bound(&self, values: &[f32], memory: &[f32]) -> f64 {
        if !self.is_block(values.len(), memory) {
            return f64::INFINITY;
        }
        // SAFETY: they are a block and its memory.
        unsafe {
            (self.plugin.error_bound)(self.handle, values.as_ptr(), values.len(), memory.as_ptr())
        }
    }

    fn is_lossless(&self) -> bool {
        self.is_lossless
    }

    fn varies_in_length(&self) -> bool {
        self.varies_in_length
    }

    fn supports(&self, data_type: DataType) -> bool {
        self.types & type_bit(data_type) as u32 != 0
    }

    fn memory(&self) -> Memory {
        self.memory
    }

    fn gpu_source(&self) -> Option<String> {
        self.gpu_source.clone()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: `create` has returned OK, and no call is under way.
        unsafe { (self.plugin.destroy)(self.handle) }
    }
}

fn no_block(data_type: DataType, count: usize, bytes: &[u8]) -> Error {
    let len = bytes.len();
    Error::invalid_argument(format!("{count} {data_type} in {len} bytes are no block of its"))
}
