//! Holds a codec to what it first says of itself.
//!
//! Frames and their memory are sized by those answers, in other places than where they are written.
//! A codec is safe code, so it must not be able to make the two disagree.

use unisono_types::{DataType, Error, Result};

use crate::{BLOCK_LEN, Codec, Format, Memory, Values, ValuesMut};

/// Of a block's bytes, and of the words for a value. It keeps sizes from overflowing.
const MOST: usize = 1 << 30;

pub(crate) struct Pinned {
    codec: Box<dyn Codec>,
    /// For each type that it is given, the length of 1 to `BLOCK_LEN` values.
    lengths: Vec<(DataType, Vec<u32>)>,
    supported: Vec<DataType>,
    is_lossless: bool,
    varies_in_length: bool,
    memory: Memory,
}

impl Pinned {
    pub(crate) fn new(codec: Box<dyn Codec>) -> Result<Self> {
        let (is_lossless, memory) = (codec.is_lossless(), codec.memory());
        if memory.words().saturating_mul(memory.slots()) > MOST / BLOCK_LEN {
            let (words, slots) = (memory.words(), memory.slots());
            let message = format!("it asks for {slots} times {words} words of memory for a value");
            return Err(Error::invalid_argument(message));
        }
        let supported: Vec<_> =
            Format::TYPES.into_iter().filter(|&it| codec.supports(it)).collect();
        let given = if is_lossless { &supported[..] } else { &[DataType::F32] };
        let lengths = given.iter().map(|&it| Ok((it, lengths(&*codec, it)?)));
        let lengths = lengths.collect::<Result<_, String>>().map_err(Error::invalid_argument)?;
        let varies_in_length = codec.varies_in_length();
        Ok(Self { codec, lengths, supported, is_lossless, varies_in_length, memory })
    }
}

/// Room is set aside for a call's longest tile, so a shorter one must not need more.
pub(crate) fn lengths(codec: &dyn Codec, data_type: DataType) -> Result<Vec<u32>, String> {
    let mut before = 0;
    let length = |count| match codec.encoded_len(data_type, count) {
        len if len > MOST => Err(format!("it asks for {len} bytes for {count} {data_type}")),
        len if len < before => Err(format!(
            "it asks for {len} bytes for {count} {data_type}, but {before} for one fewer; \
             `encoded_len` must not fall as the count grows"
        )),
        len => {
            before = len;
            Ok(len as u32)
        }
    };
    (1..=BLOCK_LEN).map(length).collect()
}

impl Codec for Pinned {
    fn encoded_len(&self, data_type: DataType, count: usize) -> usize {
        let lengths = self.lengths.iter().find(|it| it.0 == data_type);
        match lengths.and_then(|it| it.1.get(count.wrapping_sub(1))) {
            Some(&len) => len as usize,
            // No frame has such a block.
            None => self.codec.encoded_len(data_type, count),
        }
    }

    fn encode(&self, values: Values<'_>, memory: &[f32], bytes: &mut [u8]) -> Result<usize> {
        self.codec.encode(values, memory, bytes)
    }

    fn decode(&self, bytes: &[u8], memory: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        self.codec.decode(bytes, memory, values)
    }

    fn error_bound(&self, values: &[f32], memory: &[f32]) -> f64 {
        self.codec.error_bound(values, memory)
    }

    fn decode_and_add(&self, bytes: &[u8], memory: &mut [f32], sums: &mut [f32]) -> Result<()> {
        self.codec.decode_and_add(bytes, memory, sums)
    }

    fn is_lossless(&self) -> bool {
        self.is_lossless
    }

    fn varies_in_length(&self) -> bool {
        self.varies_in_length
    }

    fn supports(&self, data_type: DataType) -> bool {
        self.supported.contains(&data_type)
    }

    fn memory(&self) -> Memory {
        self.memory
    }

    fn gpu_source(&self) -> Option<String> {
        self.codec.gpu_source()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::conformance::{Check, Verdict};
    use crate::{Configured, Factory};

    /// Has only a length.
    #[derive(Clone, Copy)]
    struct Bare(fn(usize) -> usize);

    impl Codec for Bare {
        fn encoded_len(&self, _: DataType, count: usize) -> usize {
            self.0(count)
        }

        fn encode(&self, _: Values<'_>, _: &[f32], bytes: &mut [u8]) -> Result<usize> {
            Ok(bytes.len())
        }

        fn decode(&self, _: &[u8], _: &mut [f32], _: ValuesMut<'_>) -> Result<()> {
            Ok(())
        }

        fn error_bound(&self, _: &[f32], _: &[f32]) -> f64 {
            f64::INFINITY
        }
    }

    fn configure(codec: Bare) -> Result<Configured> {
        let make: Factory = Arc::new(move |_| Ok(Box::new(codec)));
        Configured::new("sized", &make, Vec::new(), None).map_err(|it| it.error)
    }

    #[test]
    fn lengths_that_could_overrun_a_frame_are_refused() {
        let raw_when_short = Bare(|count| if count < BLOCK_LEN { 4 * count } else { count });
        for (codec, words) in [
            (raw_when_short, "8192 bytes for 8192 f32, but 32764 for one fewer"),
            (Bare(|_| usize::MAX), "bytes for 1 f32"),
        ] {
            let refusal = configure(codec).unwrap_err().to_string();
            assert!(refusal.contains(words), "{refusal}");
        }
        let unpinned =
            Configured { codec: Arc::new(raw_when_short), ..configure(Bare(|it| it)).unwrap() };
        let verdict = Check::Lengths.run(&Format::new(&unpinned, DataType::F32).unwrap());
        assert!(
            matches!(&verdict, Verdict::Failed(why) if why.contains("must not fall")),
            "{verdict:?}"
        );
    }

    #[test]
    fn a_length_that_changes_later_has_no_effect() {
        static FACTOR: AtomicUsize = AtomicUsize::new(1);
        let configured = configure(Bare(|count| FACTOR.load(Relaxed) * count)).unwrap();
        let format = Format::new(&configured, DataType::F16).unwrap();
        let before = format.bytes(1000);
        FACTOR.store(100, Relaxed);
        assert_eq!(format.bytes(1000), before);
    }
}
