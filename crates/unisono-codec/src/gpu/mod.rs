//! Codecs and frames on a GPU. This is source and its interface: `unisono-device` runs it.
//!
//! # What [`Codec::gpu_source`](crate::Codec::gpu_source) must give
//!
//! A source is C++17 for CUDA and HIP, with no `#include` and with its parameters written in as
//! constants. It is put in a namespace of its own, after `codec.cuh`, and defines:
//!
//! ```cpp
//! constexpr u32 SHARED_BYTES = 0;  // For each warp: at most 12 KiB.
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

mod coders;
mod damage;
mod job;

pub use self::coders::{Alone, Coders, workshop};
pub use self::damage::Damage;
pub use self::job::{Elements, Frame, Input, Job, MAX_OPERANDS, fits_frame};
