//! Lets the rank that finishes a sum write it straight into its peers' allocated outputs, which
//! saves each of them a copy.
//!
//! A rank *offers* a tile of its output at the start of a round, ahead of its other messages. The
//! peer adds that to the targets of its fold, and then says "filled" where it would have sent an
//! address. So ranks need not agree on where their buffers are.

use std::ops::Range;

use unisono_compute::Target;
use unisono_transport::{Extent, covering_pages, retire};

use super::binding::{At, base};
use super::cursor::Task;
use super::track::Track;
use crate::membership::Membership;

/// What a call does about deliveries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Delivery {
    #[default]
    None,
    /// Its one fold gives each peer the only message that the peer copies to its output.
    Fills,
    /// As above, and its own output, of so many bytes, is allocated.
    FillsAndOffers(usize),
}

/// A peer's offer to this rank.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Offer {
    #[default]
    None,
    /// Its address here.
    Open(usize),
    Filled,
}

/// The offers on one link, in the current round.
#[derive(Clone, Default)]
pub(super) struct Offers {
    pub(super) theirs: Offer,
    /// The pages of this rank that the peer may still write to.
    pub(super) exposed: Option<Range<usize>>,
}

impl Task<'_> {
    /// The allocation around the `len` elements at `at`, if they can be offered on `link`.
    pub(super) fn expose(&mut self, link: usize, at: At, len: usize) -> Option<Extent> {
        let (binding, output) = (&self.plan.binding, base::BUFFERS[1]);
        let Delivery::FillsAndOffers(bytes) = binding.delivery else { return None };
        let extent = self.arguments.extents[output].filter(|it| len > 0 && !it.is_registered())?;
        let (start, tile) = (self.arguments.addresses[output], self.track.address(at).addr());
        // A page that the output only partly covers could not be retired.
        let pages = covering_pages(tile..tile + len * binding.widths[0]);
        (start <= pages.start && pages.end <= start + bytes).then(|| {
            self.track.offers[link].exposed = Some(pages);
            extent
        })
    }
}

impl Track {
    #[inline]
    pub(super) fn has_open_offers(&self) -> bool {
        self.offers.iter().any(|it| matches!(it.theirs, Offer::Open(_)))
    }

    /// Adds the open offers, from `skipped` bytes on.
    pub(super) fn add_offers(&self, targets: &mut Vec<Target>, skipped: usize, streaming: bool) {
        let own = targets.len();
        targets.extend(self.offers.iter().filter_map(|it| {
            let Offer::Open(address) = it.theirs else { return None };
            let address = std::ptr::with_exposed_provenance_mut(address + skipped);
            Some(Target { address, wide: false, streaming })
        }));
        // With no peer left to read this rank's copy, that need not stay in the cache either.
        if targets.len() - own == self.links.len() - 1 {
            targets[..own].iter_mut().for_each(|it| it.streaming |= streaming);
        }
    }

    pub(super) fn fill_offers(&mut self) {
        let open = self.offers.iter_mut().filter(|it| matches!(it.theirs, Offer::Open(_)));
        open.for_each(|it| it.theirs = Offer::Filled);
    }

    /// After a failure. Another process may be frozen in the middle of a write and cannot be
    /// waited for, so the caller gets other pages.
    ///
    /// # Safety
    /// The failed call's output must still be valid.
    #[cold]
    pub(super) unsafe fn retire_offers(&mut self, membership: &Membership) {
        for (link, offers) in self.links.iter().zip(&mut self.offers) {
            if let Some(pages) = offers.exposed.take().filter(|_| !membership.is_thread[link.seat])
            {
                // SAFETY: they are whole pages of an allocated output, which the call holds alone.
                unsafe { retire(pages) };
            }
        }
    }
}
