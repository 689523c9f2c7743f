//! Takes pages of an allocated buffer away from peers that might still write to them.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::Range;
use std::ptr;

use rustix::mm::{MapFlags, MremapFlags, ProtFlags};

use crate::rdma::Lasting;

/// The whole pages that hold these addresses.
#[inline]
pub fn covering_pages(addresses: Range<usize>) -> Range<usize> {
    let mask = rustix::param::page_size() - 1;
    addresses.start & !mask..(addresses.end + mask) & !mask
}

/// Puts private pages with the same contents at these addresses. Peers keep the old ones.
///
/// # Safety
/// They must be whole pages of a live [`SharedAllocation`](crate::SharedAllocation), which no
/// other thread uses and whose communicator has failed.
pub unsafe fn retire(pages: Range<usize>) {
    let (old, bytes) = (ptr::with_exposed_provenance_mut::<u8>(pages.start), pages.len());
    Lasting::withdraw(pages.start);
    let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE);
    // SAFETY: the new pages replace only those that the caller vouches for, in one step.
    let moved = unsafe {
        rustix::mm::mmap_anonymous(ptr::null_mut(), bytes, protection, flags).and_then(|new| {
            ptr::copy_nonoverlapping(old, new.cast(), bytes);
            rustix::mm::mremap_fixed(new, bytes, bytes, MremapFlags::MAYMOVE, old.cast())
        })
    };
    if moved.is_err() {
        // The buffer is not safe to hand back, so this ends as any other lack of memory does.
        handle_alloc_error(Layout::array::<u8>(bytes).expect("it is the size of a mapping"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryFile;

    #[test]
    fn retired_pages_keep_their_contents_and_no_longer_take_a_peers_writes() {
        let page = rustix::param::page_size();
        let file = MemoryFile::create(4 * page).unwrap();
        let [own, peer] = [(); 2].map(|()| file.map(0, 4 * page).unwrap());
        let start = own.start().as_ptr().expose_provenance();
        let pages = covering_pages(start + page + 1..start + 2 * page + 1);
        assert_eq!(pages, start + page..start + 3 * page);
        // SAFETY: both mappings have four pages, and only this thread knows them.
        let firsts = unsafe {
            peer.start().write_bytes(1, 4 * page);
            retire(pages);
            peer.start().write_bytes(2, 4 * page);
            [0, 1, 2, 3].map(|index| own.start().add(index * page).read_volatile())
        };
        assert_eq!(firsts, [2, 1, 1, 2]);
    }
}
