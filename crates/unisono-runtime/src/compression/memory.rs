//! What codecs keep from one call to the next of the same shape.
//!
//! It is never evicted, since a sender's and its receivers' must stay the same.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use unisono_device::{Device, Memory};
use unisono_observe::log;
use unisono_types::{Error, Result, Signature};

use crate::{Call, Route, Treatment};

/// More would mean that sizes keep changing, and then a memory is of no use.
const MOST_SHAPES: usize = 4096;

/// Words on the host or on the rank's GPU, which only the call that is running uses.
pub(crate) struct CodecMemory {
    pub(crate) address: usize,
    calls: AtomicU64,
    _words: Arc<dyn Any + Send + Sync>,
}

impl CodecMemory {
    /// Returns how many calls have used it before.
    pub(crate) fn begin_call(&self) -> u64 {
        self.calls.fetch_add(1, Relaxed)
    }
}

pub(super) struct Memories {
    /// With whether each is on the GPU.
    all: HashMap<(Signature, Route, Treatment, bool), Arc<CodecMemory>>,
    bytes: usize,
    limit: usize,
    gpu: Option<Device>,
}

impl Memories {
    pub(super) fn new(limit: Option<usize>, gpu: Option<Device>) -> Self {
        Self { all: HashMap::new(), bytes: 0, limit: limit.unwrap_or(usize::MAX), gpu }
    }

    pub(super) fn of(
        &mut self,
        call: &Call,
        words: usize,
        is_on_gpu: bool,
    ) -> Result<Arc<CodecMemory>> {
        let (signature, bytes) = (call.signature(), words * size_of::<f32>());
        let shape = (signature, call.route, call.treatment, is_on_gpu);
        if let Some(known) = self.all.get(&shape) {
            return Ok(known.clone());
        }
        let (shapes, used, limit) = (self.all.len(), self.bytes, self.limit);
        if used + bytes > limit {
            return Err(Error::invalid_argument(format!(
                "the codec of {signature} would keep {bytes} bytes beside the {used} that are \
                 kept already, but buffer.pool_limit_bytes is {limit}; raise that"
            )));
        }
        if shapes == MOST_SHAPES {
            return Err(Error::invalid_argument(format!(
                "codecs keep state for {shapes} shapes of call, and {signature} would be one more; \
                 use a codec with state only where sizes repeat"
            )));
        }
        let (address, words): (_, Arc<dyn Any + Send + Sync>) = match self
            .gpu
            .as_ref()
            .filter(|_| is_on_gpu)
        {
            Some(gpu) => on_gpu(gpu, bytes).map(|it| (it.address() as usize, it as _))?,
            None => {
                let refused = |()| {
                    Error::system(format_args!("keep {bytes} bytes for a codec"), "out of memory")
                };
                let zeros = bytemuck::try_zeroed_slice_box::<u32>(words).map_err(refused)?;
                // SAFETY: the two types have the same layout, and only this one may be written here.
                let zeros = unsafe { Box::from_raw(Box::into_raw(zeros) as *mut [AtomicU32]) };
                (zeros.as_ptr().expose_provenance(), Arc::new(zeros))
            }
        };
        log!(Compress, Info, "the codec of {signature} keeps {bytes} bytes between calls");
        self.bytes += bytes;
        let memory = Arc::new(CodecMemory { address, calls: 0.into(), _words: words });
        Ok(self.all.entry(shape).or_insert(memory).clone())
    }

    /// Beside CPU ranks, which keep one state for a shape, a GPU rank cannot keep two.
    pub(super) fn refuse_to_move(&self, call: &Call, is_on_gpu: bool) -> Result<()> {
        let signature = call.signature();
        if !self.all.contains_key(&(signature, call.route, call.treatment, !is_on_gpu)) {
            return Ok(());
        }
        let place = if is_on_gpu { "host" } else { "GPU" };
        Err(Error::invalid_argument(format!(
            "the codec of {signature} keeps its state on the {place}, where this rank's buffers \
             were the first time; keep them there"
        )))
    }

    pub(super) fn clear(&mut self) {
        self.all.clear();
        self.bytes = 0;
    }
}

fn on_gpu(gpu: &Device, bytes: usize) -> Result<Arc<Memory>> {
    let (memory, stream) = (Memory::allocate(gpu, bytes)?, gpu.stream()?);
    // SAFETY: the memory is new, and that long.
    unsafe { stream.zero(memory.address(), bytes)? };
    stream.synchronize().map(|()| memory)
}
