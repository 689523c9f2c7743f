//! A sound codec, and ways to spoil it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use unisono_codec::{Codec, Configured, Factory, Format, Memory, Values, ValuesMut};
use unisono_types::{DataType, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    None,
    WritesLess,
    ClaimsMore,
    AsksForTooMuch,
    OverrunsBytes,
    UnderrunsValues,
    LeavesAByte,
    CountsCalls,
    LosesAnOddTail,
    ZeroesNan,
    ClampsInfinity,
    Boasts,
    PromisesNothing,
    DropsSignOfZero,
    SubtractsInstead,
    ForgetsWhenAdding,
    RemembersNan,
    TrustsItsTag,
    StraysOnABadTag,
}

const TAG: u8 = 1;

/// Sends a tag, and then the bits of each value exclusive-or those of the last one.
struct Faulty {
    fault: Fault,
    calls: AtomicU8,
}

pub(crate) fn faulty(fault: Fault) -> Format {
    let make: Factory = Arc::new(move |_| Ok(Box::new(Faulty { fault, calls: AtomicU8::new(0) })));
    let configured = Configured::new("faulty", &make, Vec::new(), None).unwrap();
    Format::new(&configured, DataType::F32).unwrap()
}

impl Codec for Faulty {
    fn encoded_len(&self, _: DataType, count: usize) -> usize {
        if self.fault == Fault::AsksForTooMuch { count << 16 } else { 4 + 4 * count }
    }

    fn encode(&self, values: Values<'_>, memory: &[f32], bytes: &mut [u8]) -> Result<usize> {
        let Values::F32(values) = values else { unreachable!("it is tried on f32") };
        let codes = bytes[4..].as_chunks_mut().0;
        for (index, ((&value, last), code)) in values.iter().zip(memory).zip(codes).enumerate() {
            let value = match self.fault {
                Fault::LosesAnOddTail if values.len() % 32 == 31 && index == values.len() - 1 => {
                    0.0
                }
                Fault::ZeroesNan if value.is_nan() => 0.0,
                Fault::ClampsInfinity => value.clamp(f32::MIN, f32::MAX),
                Fault::Boasts if value.abs() > 100.0 => value.next_down().max(f32::MIN),
                Fault::DropsSignOfZero => value + 0.0,
                _ => value,
            };
            *code = (value.to_bits() ^ last.to_bits()).to_le_bytes();
        }
        bytes[..3].copy_from_slice(&[TAG, 0, 0]);
        match self.fault {
            Fault::LeavesAByte => {}
            Fault::CountsCalls => bytes[3] = self.calls.fetch_add(1, Ordering::Relaxed),
            _ => bytes[3] = 0,
        }
        if self.fault == Fault::OverrunsBytes {
            // SAFETY: conformance puts a margin there.
            unsafe { bytes.as_mut_ptr_range().end.write_volatile(0xa5) };
        }
        Ok(match self.fault {
            Fault::WritesLess => bytes.len() - 1,
            Fault::ClaimsMore => bytes.len() + 1,
            _ => bytes.len(),
        })
    }

    fn decode(&self, bytes: &[u8], memory: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        let ValuesMut::F32(values) = values else { unreachable!("it is tried on f32") };
        assert!(bytes[0] == TAG || self.fault != Fault::TrustsItsTag, "a bad tag");
        let codes = bytes[4..].as_chunks().0;
        for ((value, last), &code) in values.iter_mut().zip(memory.iter_mut()).zip(codes) {
            let sent = f32::from_bits(u32::from_le_bytes(code) ^ last.to_bits());
            *value = if self.fault == Fault::RemembersNan && last.is_nan() { *last } else { sent };
            *last = *value;
        }
        // SAFETY: conformance puts margins there.
        unsafe {
            match self.fault {
                Fault::UnderrunsValues => {
                    values.as_mut_ptr().sub(1).write_volatile(0.0);
                }
                Fault::StraysOnABadTag if bytes[0] != TAG => {
                    memory.as_mut_ptr_range().end.write_volatile(0.0);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn decode_and_add(&self, bytes: &[u8], memory: &mut [f32], sums: &mut [f32]) -> Result<()> {
        // With a margin of its own, since `decode` may stray.
        let (mut room, before) = (vec![0.0; 1 + sums.len()], memory.to_vec());
        self.decode(bytes, memory, ValuesMut::F32(&mut room[1..]))?;
        for (sum, value) in sums.iter_mut().zip(&room[1..]) {
            *sum += if self.fault == Fault::SubtractsInstead { -value } else { *value };
        }
        if self.fault == Fault::ForgetsWhenAdding {
            memory.copy_from_slice(&before);
        }
        Ok(())
    }

    fn error_bound(&self, _: &[f32], _: &[f32]) -> f64 {
        if self.fault == Fault::PromisesNothing { f64::INFINITY } else { 0.0 }
    }

    fn is_lossless(&self) -> bool {
        matches!(self.fault, Fault::None | Fault::DropsSignOfZero)
    }

    fn memory(&self) -> Memory {
        Memory::new(1, 1)
    }
}
