//! Remembers recent small collectives by their raw arguments. Checking and planning one again
//! would take as long as running it.

use std::sync::Arc;

use unisono_types::Op;

use super::planner::{Arguments, LEND_FROM, Plan};
use crate::{Buffers, Call, Request, Route};

const SLOTS: usize = 64;

/// A request on small host buffers that are apart and aligned. Whether it is valid, and how it is
/// planned, then depend on its key alone.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    key: [u64; 2],
    /// The input's and the output's, or twice that of the one buffer.
    addresses: [usize; 2],
    scalar: u64,
}

impl Summary {
    #[inline(always)]
    pub(crate) fn of(request: &Request) -> Option<Self> {
        let Request { collective, item, op, root, .. } = *request;
        let (input, output, is_one) = match &request.buffers {
            Buffers::Two(input, output) => (input, output, false),
            Buffers::InPlace(buffer) => (buffer, buffer, true),
        };
        let is_usual =
            |address: usize| address as isize > 0 && address & (item.data_type.size() - 1) == 0;
        let is_apart = || {
            input.address + input.bytes <= output.address
                || output.address + output.bytes <= input.address
        };
        let qualifies = input.device.is_none()
            && output.device.is_none()
            && (input.bytes | output.bytes | item.size | root) < LEND_FROM
            && is_usual(input.address)
            && is_usual(output.address)
            && (is_one || is_apart());
        let scalar_type = if let Op::PreMulSum(scalar) = op { scalar.data_type() as u8 } else { 0 };
        let what = [
            collective as u8,
            item.data_type as u8,
            op.operator() as u8,
            scalar_type,
            is_one.into(),
            0,
            0,
            0,
        ];
        let sizes = (input.bytes | output.bytes << 16 | item.size << 32 | root << 48) as u64;
        qualifies.then_some(Self {
            key: [u64::from_le_bytes(what), sizes],
            addresses: [input.address, output.address],
            scalar: op.scalar_bits(),
        })
    }

    #[inline(always)]
    fn slot(&self) -> usize {
        let mixed = (self.key[0].rotate_left(7) ^ self.key[1]).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed >> (u64::BITS - SLOTS.ilog2())) as usize
    }
}

// The key gives each size sixteen bits, and one comparison bounds them all.
const _: () = assert!(LEND_FROM.is_power_of_two() && LEND_FROM <= 1 << 16);

struct Shortcut {
    key: [u64; 2],
    /// From the summary's addresses to the call's.
    offsets: [usize; 2],
    plan: Arc<Plan>,
}

pub(crate) struct Shortcuts(Box<[Option<Shortcut>; SLOTS]>);

impl Default for Shortcuts {
    fn default() -> Self {
        Self(Box::new([const { None }; SLOTS]))
    }
}

impl Shortcuts {
    #[inline(always)]
    pub(crate) fn find(&self, summary: Summary) -> Option<(&Arc<Plan>, Arguments)> {
        let Shortcut { key, offsets, plan } = self.0[summary.slot()].as_ref()?;
        let addresses =
            [0, 1].map(|buffer| summary.addresses[buffer].wrapping_add(offsets[buffer]));
        let arguments = Arguments {
            route: Route::Collective,
            is_remote: false,
            addresses,
            extents: [None; 2],
            scalar: summary.scalar,
            is_scalar_address: false,
        };
        (key[0] == summary.key[0] && key[1] == summary.key[1]).then_some((plan, arguments))
    }

    /// `call` is what checking made of the request.
    pub(crate) fn remember(&mut self, summary: Summary, call: &Call, plan: Arc<Plan>) {
        let [input, output] = summary.addresses;
        let offsets =
            [call.input.address.wrapping_sub(input), call.output.address.wrapping_sub(output)];
        self.0[summary.slot()] = Some(Shortcut { key: summary.key, offsets, plan });
    }
}
