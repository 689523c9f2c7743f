//! Checks on the memory of a call's arguments.

use super::context::{Context, divide};
use super::{DeviceRegion, ItemType, Region};
use unisono_types::Result;

impl Region {
    /// Host memory.
    #[inline]
    pub fn host(address: usize, bytes: usize) -> Self {
        Self { address, bytes, device: None }
    }

    #[inline]
    pub(super) fn part(&self, offset: usize, bytes: usize) -> Self {
        Self { address: self.address + offset, bytes, device: self.device.clone() }
    }

    /// No memory, ordered on the same stream. It stands for a buffer that a rank does not use.
    #[inline]
    pub(super) fn nothing(&self) -> Self {
        let stream = self.device.as_ref().map(|device| device.stream.clone());
        let device = stream.map(|stream| DeviceRegion { stream, owner: None });
        Self { address: 0, bytes: 0, device }
    }

    /// Whether any byte lies in both. Their ends must not overflow.
    #[inline]
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.address.max(other.address)
            < (self.address + self.bytes).min(other.address + other.bytes)
    }
}

impl Context {
    /// The number of items in `region`, if it can be an array of them.
    #[inline(always)]
    pub(super) fn length(self, name: &str, region: &Region) -> Result<usize> {
        let (&Region { address, bytes, .. }, ItemType { data_type, size }) = (region, self.item);
        if bytes == 0 {
            return Ok(0);
        }
        if address == 0 {
            return Err(self.invalid(format_args!("`{name}` is null but has {bytes} bytes")));
        }
        if divide(address, data_type.size()).1 != 0 {
            return Err(self.invalid(format_args!(
                "`{name}` is at {address:#x}, which is not aligned for {data_type}"
            )));
        }
        if address.checked_add(bytes).is_none() {
            return Err(self.invalid(format_args!(
                "`{name}` has {bytes} bytes from {address:#x}, which passes the end of memory"
            )));
        }
        let (length, rest) = divide(bytes, size);
        if rest != 0 {
            return Err(self.invalid(format_args!(
                "`{name}` has {bytes} bytes, which is no whole number of elements of {size} bytes"
            )));
        }
        Ok(length)
    }

    /// Checks that both buffers are on the host, or both on one stream.
    #[inline(always)]
    pub(super) fn same_place(self, input: &Region, output: &Region) -> Result<()> {
        let (input_name, output_name) = self.names();
        let (on_host, on_gpu) = match (&input.device, &output.device) {
            (None, None) => return Ok(()),
            (Some(first), Some(second)) if first.stream == second.stream => return Ok(()),
            (Some(_), Some(_)) => {
                return Err(self.invalid(format_args!(
                    "`{input_name}` and `{output_name}` belong to different streams"
                )));
            }
            (None, Some(_)) => (input_name, output_name),
            (Some(_), None) => (output_name, input_name),
        };
        Err(self.invalid(format_args!("`{on_host}` is on the host but `{on_gpu}` is on a GPU")))
    }

    /// Whether the call is in place, which is the only way in which its buffers may overlap.
    /// `aliased` says whether they lie as those of a call in place do.
    #[inline(always)]
    pub(super) fn in_place(self, input: &Region, output: &Region, aliased: bool) -> Result<bool> {
        let overlap = input.overlaps(output);
        if overlap && !aliased {
            let (input_name, output_name) = self.names();
            let [input, output] =
                [input, output].map(|region| region.address..region.address + region.bytes);
            return Err(self.invalid(format_args!(
                "`{input_name}` ({input:#x?}) and `{output_name}` ({output:#x?}) overlap; in \
                 place, they are the same, or the smaller is this rank's segment of the larger"
            )));
        }
        Ok(overlap)
    }
}
