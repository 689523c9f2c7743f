//! PCI addresses, what a device is, and how fast its link is.

use std::fmt;

pub(crate) const NVIDIA: u32 = 0x10de;
pub(crate) const AMD_GRAPHICS: u32 = 0x1002;
pub(crate) const INTEL: u32 = 0x8086;
const HUAWEI: u32 = 0x19e5;

const VENDORS: &[(u32, &str)] = &[
    (NVIDIA, "NVIDIA"),
    (AMD_GRAPHICS, "AMD"),
    (INTEL, "Intel"),
    (HUAWEI, "Huawei"),
    (0x14e4, "Broadcom"),
    (0x15b3, "Mellanox"),
    (0x1af4, "virtio"),
    (0x1d0f, "Amazon"),
    (0x1d22, "Kunlunxin"),
    (0x1d94, "Hygon"),
    (0x1da3, "Habana"),
    (0x1e36, "Enflame"),
    (0x1e3e, "Iluvatar"),
    (0x1ed5, "Moore Threads"),
    (0x9999, "MetaX"),
    (0xcabc, "Cambricon"),
];

/// Those whose display adaptors compute. Other such adaptors are a server's or a guest's console.
const DISPLAY_VENDORS: &[u32] = &[NVIDIA, AMD_GRAPHICS, INTEL, 0x1d94, 0x1e3e, 0x1ed5, 0x9999];
/// Those whose co-processors are accelerators. Other co-processors encrypt or compress.
const CO_PROCESSOR_VENDORS: &[u32] = &[0x1d22, 0x1d94, 0xcabc];

/// Where a function is on a host's PCI buses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address {
    pub(crate) domain: u32,
    pub(crate) bus: u32,
    pub(crate) device: u32,
    pub(crate) function: u32,
}

impl Address {
    /// Reads `domain:bus:device.function`, in hexadecimal.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (slot, function) = text.trim().split_once('.')?;
        let [domain, bus, device] = slot.split(':').collect::<Vec<_>>().try_into().ok()?;
        let [domain, bus, device, function] = [domain, bus, device, function].map(hexadecimal);
        Some(Self { domain: domain?, bus: bus?, device: device?, function: function? })
    }

    /// The first function of the same card, with which this one shares a link.
    pub(crate) fn card(self) -> Self {
        Self { function: 0, ..self }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { domain, bus, device, function } = self;
        write!(f, "{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}

pub(crate) fn hexadecimal(text: &str) -> Option<u32> {
    let text = text.trim().to_ascii_lowercase();
    u32::from_str_radix(text.strip_prefix("0x").unwrap_or(&text), 16).ok()
}

/// What a function says that it is, as far as that is known.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Identity {
    pub(crate) class: Option<u32>,
    pub(crate) vendor: Option<u32>,
    pub(crate) device: Option<u32>,
}

impl Identity {
    /// The class without its programming interface.
    fn subclass(self) -> Option<u32> {
        self.class.map(|class| class >> 8)
    }

    pub(crate) fn is_accelerator(self) -> bool {
        match self.subclass() {
            Some(0x0302 | 0x1200) => true,
            Some(0x0300 | 0x0380) => self.vendor.is_none_or(|id| DISPLAY_VENDORS.contains(&id)),
            Some(0x0b40) => self.vendor.is_some_and(|id| CO_PROCESSOR_VENDORS.contains(&id)),
            _ => false,
        }
    }

    pub(crate) fn is_vga(self) -> bool {
        self.subclass() == Some(0x0300)
    }

    pub(crate) fn is_nic(self) -> bool {
        matches!(self.subclass(), Some(0x0200..=0x02ff | 0x0c06))
    }

    pub(crate) fn is_bridge(self) -> bool {
        self.subclass() == Some(0x0604)
    }

    /// QEMU's bridges report a link, often of one slow lane, that no byte ever crosses.
    pub(crate) fn is_emulated_bridge(self) -> bool {
        matches!(
            (self.vendor, self.device),
            (Some(0x104c), Some(0x8232 | 0x8233)) | (Some(0x1b36), _) | (Some(INTEL), Some(0x3420))
        )
    }

    /// The vendor's name and the identifiers that `lspci -n` shows, or nothing.
    pub(crate) fn label(self) -> String {
        let (Some(vendor), Some(device)) = (self.vendor, self.device) else { return String::new() };
        match VENDORS.iter().find(|(id, _)| *id == vendor) {
            Some((_, name)) => format!("{name} {vendor:04x}:{device:04x}"),
            // No vendor has these numbers: files use them for switches that they made up.
            None if matches!(vendor, 0 | 0xffff) => String::new(),
            None => format!("{vendor:04x}:{device:04x}"),
        }
    }
}

/// A PCI Express link, as far as it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Pcie {
    pub(crate) generation: Option<u32>,
    pub(crate) lanes: Option<u32>,
}

impl Pcie {
    const GT_PER_S: [f64; 7] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0];

    /// Keeps those of the figures that a link can have.
    pub(crate) fn new(generation: Option<u32>, lanes: Option<u32>) -> Self {
        Self {
            generation: generation.filter(|&g| (1..=Self::GT_PER_S.len() as u32).contains(&g)),
            lanes: lanes.filter(|lanes| (1..=32).contains(lanes)),
        }
    }

    /// The generation of a speed such as `16.0 GT/s PCIe`.
    pub(crate) fn generation_of(speed: &str) -> Option<u32> {
        let rate: f64 = speed.split_once("GT/s")?.0.trim().parse().ok()?;
        Self::GT_PER_S.iter().position(|&known| known == rate).map(|index| index as u32 + 1)
    }

    pub(crate) fn is_known(self) -> bool {
        self.generation.is_some() && self.lanes.is_some()
    }

    /// Takes what is not known from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self { generation: self.generation.or(other.generation), lanes: self.lanes.or(other.lanes) }
    }

    /// Its generation and lanes, where what is not known is as in PCIe 3.0 x16.
    fn or_assumed(self) -> (u32, u32) {
        (self.generation.unwrap_or(3), self.lanes.unwrap_or(16))
    }

    /// Its speed each way after line coding, but before packet headers.
    pub(crate) fn gb_per_s(self) -> f64 {
        let (generation, lanes) = self.or_assumed();
        let coding = match generation {
            1 | 2 => 8.0 / 10.0,
            3..=5 => 128.0 / 130.0,
            _ => 242.0 / 256.0,
        };
        let exact = Self::GT_PER_S[generation as usize - 1] * f64::from(lanes) * coding / 8.0;
        (exact * 100.0).round() / 100.0
    }
}

impl fmt::Display for Pcie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (generation, lanes) = self.or_assumed();
        write!(f, "PCIe {generation}.0 x{lanes}")
    }
}
