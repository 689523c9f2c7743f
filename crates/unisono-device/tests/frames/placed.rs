//! A scenario's buffers, where a GPU can reach them.

use std::sync::Arc;

use unisono_codec::gpu::Input;
use unisono_device::{Memory, PinnedMemory, Stream};
use unisono_types::Result;

use super::scenario::Scenario;

/// Bytes around each buffer, which must not change.
const GUARD: usize = 32;
const FILLER: u8 = 0xa5;

pub(super) struct Placed {
    pub addresses: Vec<u64>,
    lens: Vec<usize>,
    _on_device: Arc<Memory>,
    _pinned: PinnedMemory,
}

impl Placed {
    /// `pins` chooses between the host's memory and the GPU's, for each buffer but the codecs' memories.
    pub(super) fn new(
        stream: &Stream,
        scenario: &Scenario<'_>,
        mut pins: impl FnMut() -> bool,
    ) -> Result<Self> {
        let memory =
            |it: &Input<'_>| if let Input::Frame(it) = it { Some(it.memory) } else { None };
        let mut memories: Vec<_> = scenario.inputs.iter().filter_map(memory).collect();
        memories.extend(scenario.job.output.map(|it| it.memory));

        let (mut image, mut offsets) = (vec![FILLER; GUARD], Vec::new());
        for buffer in &scenario.buffers {
            image.resize(image.len() + buffer.shift, FILLER);
            offsets.push(image.len() as u64);
            image.extend(&buffer.bytes);
            image.resize((image.len() + GUARD).next_multiple_of(16), FILLER);
        }
        let on_device = Memory::allocate(stream.device(), image.len())?;
        let pinned = PinnedMemory::allocate(stream.device(), image.len() / 8)?;
        let bases = [on_device.address(), pinned.address()];
        // SAFETY: both are new, and as large as the image.
        unsafe {
            stream.upload(bases[0], &image)?;
            stream.copy(bases[1], bases[0], image.len())?;
        }
        stream.synchronize()?;
        let place =
            |(index, offset)| bases[usize::from(!memories.contains(&index) && pins())] + offset;
        Ok(Self {
            addresses: (0..).zip(offsets).map(place).collect(),
            lens: scenario.buffers.iter().map(|it| it.bytes.len()).collect(),
            _on_device: on_device,
            _pinned: pinned,
        })
    }

    /// What they hold now. No mover may be running.
    pub(super) fn buffers(&self, stream: &Stream) -> Result<Vec<Vec<u8>>> {
        let fetch = |(&address, &len): (&u64, &usize)| {
            let mut bytes = vec![0; GUARD + len + GUARD];
            let copy = Memory::allocate(stream.device(), bytes.len())?;
            // SAFETY: every buffer has its guards around it, and the copy has room.
            unsafe {
                stream.copy(copy.address(), address - GUARD as u64, bytes.len())?;
                stream.download(copy.address(), &mut bytes)?;
            }
            let buffer = bytes.drain(GUARD..GUARD + len).collect();
            assert_eq!(bytes, [FILLER; 2 * GUARD], "a write outside a buffer");
            Ok(buffer)
        };
        self.addresses.iter().zip(&self.lens).map(fetch).collect()
    }
}
