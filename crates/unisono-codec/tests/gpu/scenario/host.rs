//! What the host makes of a scenario.

use bytemuck::{cast_slice, cast_slice_mut};
use unisono_codec::gpu::{Elements, Frame, Input, Job};
use unisono_codec::{BLOCK_LEN, Output, Scratch, Transcoding};
use unisono_compute::{Reducer, Simd, Source, Target};

use super::{Buffer, Scenario};

impl Scenario<'_> {
    /// The buffers afterwards, or which input is at fault.
    pub(crate) fn on_host(&self) -> Result<Vec<Vec<u8>>, Option<usize>> {
        let aligned = |buffer: &Buffer| {
            let mut vectors = vec![0_u128; buffer.bytes.len().div_ceil(16)];
            cast_slice_mut(&mut vectors)[..buffer.bytes.len()].copy_from_slice(&buffer.bytes);
            vectors
        };
        let mut copies: Vec<_> = self.buffers.iter().map(aligned).collect();
        let addresses: Vec<_> = copies.iter_mut().map(|it| it.as_mut_ptr() as u64).collect();
        self.placed(&addresses, transcode_on_host)?;
        let after = copies.iter().zip(&self.buffers);
        Ok(after.map(|(copy, it)| cast_slice(copy)[..it.bytes.len()].to_vec()).collect())
    }

    /// Checks that the buffers have ended as they do on the host.
    #[track_caller]
    pub(crate) fn assert_outcome(&self, mut buffers: Vec<Vec<u8>>) {
        if let Some(output) = self.job.output.filter(|it| it.format.varies) {
            rearrange(&mut buffers[output.address as usize], 0..self.job.len.div_ceil(BLOCK_LEN));
        }
        for (index, (actual, expected)) in buffers.iter().zip(self.on_host().unwrap()).enumerate() {
            if let Some(at) = actual.iter().zip(&expected).position(|(one, other)| one != other) {
                let [gpu, host] = [actual, &expected].map(|it| &it[at..it.len().min(at + 16)]);
                let job = Job { inputs: &self.inputs, targets: &self.targets, ..self.job };
                panic!("buffer {index} has {gpu:02x?} at {at}, not {host:02x?}, after {job:?}");
            }
        }
    }
}

fn transcode_on_host(job: &Job<'_>) -> Result<(), Option<usize>> {
    let input = |input: &_| match *input {
        Input::Raw(Elements { address, wide, scaled }) => {
            unisono_codec::Input::Raw(Source { address: address as _, wide, scaled })
        }
        Input::Frame(it) => unisono_codec::Input::Frame(it.format, it.address as _, it.memory as _),
    };
    let target =
        |it: &Elements| Target { address: it.address as _, wide: it.wide, streaming: false };
    let output = |Frame { format, address, memory }| Output {
        format,
        address: address as _,
        memory: memory as _,
    };
    let transcoding = Transcoding {
        data_type: job.data_type,
        reducer: &Reducer::new(Simd::best(), job.data_type, job.operator, job.ranks).unwrap(),
        simd: Simd::best(),
        inputs: &job.inputs.iter().map(input).collect::<Vec<_>>(),
        output: job.output.map(output),
        targets: &job.targets.iter().map(target).collect::<Vec<_>>(),
        scalar_bits: job.scalar,
        completes: job.completes,
        salt: job.salt,
    };
    // SAFETY: a scenario's buffers have the sizes that its job needs.
    unsafe { transcoding.run(job.len, &mut Scratch::boxed()) }.map(drop).map_err(|it| it.0)
}

/// Puts the blocks of a frame of varying length in this order.
pub(super) fn rearrange(frame: &mut [u8], order: impl ExactSizeIterator<Item = usize>) {
    let old = frame.to_vec();
    let word = |at: usize| bytemuck::pod_read_unaligned::<u32>(&old[at..at + 4]) as usize;
    let mut end = (8 + 8 * order.len()).next_multiple_of(16);
    for entry in order.map(|index| 8 + 8 * index) {
        let block = &old[word(entry)..][..(word(entry + 4) + 4).next_multiple_of(16)];
        frame[entry..][..4].copy_from_slice(&(end as u32).to_le_bytes());
        frame[end..][..block.len()].copy_from_slice(block);
        end += block.len();
    }
}
