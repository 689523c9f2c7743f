//! The kernels that only encode, or only decode.

use fastrand::Rng;
use unisono_codec::{BLOCK_LEN, Format};
use unisono_device::Stream;
use unisono_device::kernel::FrameCoder;
use unisono_types::{ErrorKind, Result};

use super::formats::toy_formats;
use super::placed::Placed;
use super::scenario::Scenario;
use crate::kind;
use crate::rig::on_gpu;

/// For one of [`Scenario::there_and_back`].
fn run(coder: &FrameCoder, stream: &Stream, scenario: &Scenario<'_>) -> Result<Vec<Vec<u8>>> {
    let (placed, count) = (Placed::new(stream, scenario, || false)?, scenario.job.len);
    let [memory, frame, values] = placed.addresses[..] else {
        unreachable!("it has three buffers")
    };
    // SAFETY: they hold that many values, and outlast the kernel.
    unsafe {
        match scenario.job.output {
            Some(_) => coder.encode(stream, values, count, frame, memory)?,
            None => coder.decode(stream, frame, memory, values, count)?,
        }
    }
    coder.check(stream)?;
    placed.buffers(stream)
}

fn assert_are_the_hosts(formats: &[Format], lens: &[usize]) {
    on_gpu(|rig| {
        let random = &mut Rng::with_seed(1);
        for format in formats {
            let coder = FrameCoder::new(&rig.stream, format)?;
            for &len in lens {
                for scenario in Scenario::there_and_back(format, len, random) {
                    scenario.assert_outcome(run(&coder, &rig.stream, &scenario)?);
                }
            }
        }
        Ok(())
    });
}

const LENS: [usize; 7] = [0, 1, 7, 333, BLOCK_LEN, 2 * BLOCK_LEN + 5, 21 * BLOCK_LEN - 1];

#[test]
fn frames_of_toy_codecs_are_the_hosts() {
    assert_are_the_hosts(&toy_formats(), &LENS);
}

#[test]
fn a_damaged_frame_is_an_error_and_the_coder_goes_on() {
    on_gpu(|rig| {
        let random = &mut Rng::with_seed(2);
        for format in toy_formats().iter().step_by(3) {
            let coder = FrameCoder::new(&rig.stream, format)?;
            for _ in 0..30 {
                let [_, mut scenario] = Scenario::there_and_back(format, BLOCK_LEN + 9, random);
                scenario.damage(random);
                let expected = scenario.on_host().err().map(|_| ErrorKind::Mismatch);
                assert_eq!(kind(run(&coder, &rig.stream, &scenario)), expected);
            }
        }
        Ok(())
    });
}

#[test]
fn misaligned_buffers_and_too_many_values_are_refused() {
    on_gpu(|rig| {
        let varying = toy_formats().into_iter().find(|format| format.varies).unwrap();
        let coder = FrameCoder::new(&rig.stream, &varying)?;
        for (values, count) in [(4, 0), (0, 1 << 30)] {
            // SAFETY: nothing is launched.
            let encoded = unsafe { coder.encode(&rig.stream, values, count, 0, 0) };
            assert_eq!(kind(encoded), Some(ErrorKind::InvalidArgument));
        }
        Ok(())
    });
}
