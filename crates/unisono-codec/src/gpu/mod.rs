//! Codecs on a GPU: what [`Codec::gpu_source`](crate::Codec::gpu_source) must give.
//!
//! A source is C++17 for CUDA and HIP, with no `#include` and with its parameters written in as
//! constants. It is put in a namespace of its own, after `codec.cuh`, and defines:
//!
//! ```cpp
//! constexpr u32 SHARED_BYTES = 0;  // For each warp.
//!
//! template <class T>  // Returns the length.
//! INLINE u32 encode(const T* values, u32 count, const float* memory, u8* bytes, u8* shared);
//!
//! template <class T>  // False if no encoder has written these bytes.
//! INLINE bool decode(const u8* bytes, u32 len, float* memory, T* values, u32 count, u8* shared);
//! ```
//!
//! - All 32 lanes of one warp make the call with the same arguments, for 1 to
//!   [`BLOCK_LEN`](crate::BLOCK_LEN) values, and all return the same.
//! - `T` is `float`. For a lossless codec it may also be `Half` or `BFloat`.
//! - `shared` is shared memory and the others are global. All are multiples of 16, and none overlap.
//!   What is to be written, and `shared`, hold anything at first.
//! - Each may be read up to the next multiple of 16 bytes, and `bytes` may be written as far. What
//!   lies there means nothing. `values` and `memory` are written exactly.
//! - `decode` may be given any bytes. `len` is at most the codec's `encoded_len`, and is that unless
//!   its length varies.
//! - Both give the host's bits. Nothing is fused or flushed to zero, but arithmetic on a GPU does not
//!   keep the sign or payload of a NaN, so a NaN that is stored must be a constant.

use unisono_types::{Error, Result};

use crate::Configured;

/// The names and texts of the headers. They build on `platform.cuh` and `arithmetic.cuh`.
pub const HEADERS: [(&str, &str); 1] = [("codec.cuh", include_str!("codec.cuh"))];

/// The codec's source, in the namespace `unisono::{namespace}`.
pub fn enclose(configured: &Configured, namespace: &str) -> Result<String> {
    let name = &configured.name;
    let source = configured.codec.gpu_source();
    let source =
        source.ok_or_else(|| Error::unsupported(format!("the codec {name} has no GPU source")))?;
    Ok(format!("namespace unisono::{namespace} {{\n#line 1 \"{name}.cuh\"\n{source}\n}}\n"))
}
