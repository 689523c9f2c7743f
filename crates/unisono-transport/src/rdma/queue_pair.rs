//! A reliable connection, with its own completion queue and the channel that announces completions.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_uint};
use std::os::fd::BorrowedFd;
use std::time::Duration;
use std::{io, ptr};

use super::device::{Device, done, made};
use super::verbs::{self, *};
use super::{Address, Nic};
use crate::{Creator, Watchlist};

/// Requests that may be unfinished.
pub(super) const SENDS: usize = 128;
/// Messages that can arrive while the receiver is not looking. The NICs retry any further ones.
const RECEIVES: usize = 512;
/// The id of every receive. Sends have 0.
pub(super) const RECEIVED: u64 = 1;

pub(super) struct QueuePair {
    pub(super) device: &'static Device,
    channel: *mut Channel,
    completions: Opaque,
    pair: *mut Qp,
    /// Up to this size, the data travels to the NIC inside its request, which saves a read.
    inline: u32,
    is_armed: Cell<bool>,
    creator: Creator,
}

// SAFETY: verbs may be called from any thread.
unsafe impl Send for QueuePair {}

/// A write into the peer's memory.
pub(super) struct Write {
    pub(super) from: Segment,
    pub(super) to: u64,
    pub(super) key: u32,
    /// The peer gets this in a completion, after this and all earlier data.
    pub(super) notice: Option<u32>,
    pub(super) may_inline: bool,
}

impl QueuePair {
    /// One that a peer can write through, once it is connected.
    pub(super) fn new(nic: &Nic) -> io::Result<Self> {
        let this = Self::create(nic, ACCESS_REMOTE_WRITE)?;
        (0..RECEIVES).try_for_each(|_| this.expect_notice())?;
        Ok(this)
    }

    /// One that is connected to itself, for reads of this host's memory.
    pub(super) fn loopback(nic: &Nic) -> io::Result<Self> {
        let this = Self::create(nic, ACCESS_REMOTE_READ)?;
        this.connect(nic, &nic.address, this.number(), [0; 2])?;
        Ok(this)
    }

    fn create(nic: &Nic, access: c_uint) -> io::Result<Self> {
        let (device, verbs) = (nic.device, nic.device.verbs);
        let mut this = Self {
            device,
            channel: ptr::null_mut(),
            completions: ptr::null_mut(),
            pair: ptr::null_mut(),
            inline: 0,
            is_armed: Cell::new(false),
            creator: Creator::current(),
        };
        let mut request = blank!(QpRequest);
        (request.cap__max_send_wr, request.cap__max_recv_wr) = (SENDS as u32, RECEIVES as u32);
        (request.cap__max_send_sge, request.cap__max_recv_sge) = (1, 1);
        (request.qp_type, request.sq_sig_all) = (QPT_RC, 1);
        // SAFETY: each object is made from live ones, and `drop` destroys those that exist.
        unsafe {
            let channel = (verbs.create_comp_channel)(device.context);
            this.channel = made(channel, "create a completion channel")?.as_ptr();
            rustix::io::ioctl_fionbio(this.descriptor(), true)?;
            let entries = (SENDS + RECEIVES) as c_int;
            let queue = (verbs.create_cq)(device.context, entries, ptr::null_mut(), channel, 0);
            this.completions = made(queue, "create a completion queue")?.as_ptr();
            (request.send_cq, request.recv_cq) = (queue, queue);
            (this.pair, this.inline) =
                with_inlining(request, |it| (verbs.create_qp)(device.domain, it));
        }
        made(this.pair, "create a queue pair")?;
        let mut attributes = blank!(QpAttributes);
        (attributes.port_num, attributes.qp_access_flags) = (nic.port, access);
        this.advance(QPS_INIT, attributes, QP_PKEY_INDEX | QP_PORT | QP_ACCESS_FLAGS)?;
        Ok(this)
    }

    pub(super) fn number(&self) -> u32 {
        // SAFETY: it lives as long as this.
        unsafe { (*self.pair).qp_num }
    }

    /// `sequence` has the first packet numbers of this end and of the other.
    pub(super) fn connect(
        &self,
        nic: &Nic,
        to: &Address,
        number: u32,
        sequence: [u32; 2],
    ) -> io::Result<()> {
        let mut it = blank!(QpAttributes);
        (it.path_mtu, it.dest_qp_num) = (nic.address.mtu.min(to.mtu), number);
        [it.sq_psn, it.rq_psn] = sequence;
        (it.ah_attr__port_num, it.ah_attr__dlid) = (nic.port, to.lid.unwrap_or(0));
        let gid = to.gid.to_bits();
        it.ah_attr__grh__dgid = [(gid >> 64) as u64, gid as u64].map(u64::to_be);
        (it.ah_attr__is_global, it.ah_attr__grh__sgid_index) =
            (nic.address.is_global(to).into(), nic.gid_index);
        (it.ah_attr__grh__hop_limit, it.ah_attr__grh__traffic_class) = (255, nic.traffic_class);
        // A packet is tried 7 times, about a second apart: Soft-RoCE would take one more for no
        // limit. A receiver that is not ready is asked again every 0.64 ms, without end.
        (it.timeout, it.retry_cnt, it.min_rnr_timer, it.rnr_retry) = (18, 6, 12, 7);
        (it.max_rd_atomic, it.max_dest_rd_atomic) = (1, 1);
        let to_receive = QP_AV | QP_PATH_MTU | QP_DEST_QPN | QP_RQ_PSN | QP_MIN_RNR_TIMER;
        self.advance(QPS_RTR, it, to_receive | QP_MAX_DEST_RD_ATOMIC)?;
        let to_send = QP_TIMEOUT | QP_RETRY_CNT | QP_RNR_RETRY | QP_SQ_PSN;
        self.advance(QPS_RTS, it, to_send | QP_MAX_QP_RD_ATOMIC)
    }

    fn advance(&self, state: c_uint, mut attributes: QpAttributes, mask: c_uint) -> io::Result<()> {
        attributes.qp_state = state;
        let modify = self.device.verbs.modify_qp;
        // SAFETY: both are valid.
        done(unsafe { modify(self.pair, &mut attributes, mask | QP_STATE) }, "connect a queue pair")
    }

    /// # Safety
    /// If it may be inlined, the source must be readable.
    #[inline]
    pub(super) unsafe fn write(&self, mut write: Write) -> io::Result<()> {
        let mut request = blank!(SendRequest);
        let len = write.from.length;
        // To some NICs, a segment of no bytes means 2 GiB.
        (request.sg_list, request.num_sge) = (&mut write.from, (len > 0).into());
        (request.wr__rdma__remote_addr, request.wr__rdma__rkey) = (write.to, write.key);
        request.opcode = write.notice.map_or(WR_RDMA_WRITE, |_| WR_RDMA_WRITE_WITH_IMM);
        request.imm_data = write.notice.unwrap_or(0).to_be();
        if write.may_inline && (1..=self.inline).contains(&len) {
            request.send_flags = SEND_INLINE;
        }
        let post = self.device.provider().ops__post_send;
        // SAFETY: the caller's contract; otherwise the NIC checks the source against its key.
        done(unsafe { post(self.pair, &mut request, &mut ptr::null_mut()) }, "post a write")
    }

    pub(super) fn read(&self, from: u64, key: u32, mut to: Segment) -> io::Result<()> {
        let mut request = blank!(SendRequest);
        (request.opcode, request.sg_list, request.num_sge) = (WR_RDMA_READ, &mut to, 1);
        (request.wr__rdma__remote_addr, request.wr__rdma__rkey) = (from, key);
        let post = self.device.provider().ops__post_send;
        // SAFETY: the NIC checks both sides against their keys.
        done(unsafe { post(self.pair, &mut request, &mut ptr::null_mut()) }, "post a read")
    }

    #[inline]
    pub(super) fn expect_notice(&self) -> io::Result<()> {
        let mut request = ReceiveRequest { wr_id: RECEIVED, ..blank!(ReceiveRequest) };
        let post = self.device.provider().ops__post_recv;
        // SAFETY: it names no memory.
        done(unsafe { post(self.pair, &mut request, &mut ptr::null_mut()) }, "post a receive")
    }

    #[inline]
    pub(super) fn poll<'a>(&self, room: &'a mut [Completion]) -> io::Result<&'a [Completion]> {
        let poll = self.device.provider().ops__poll_cq;
        // SAFETY: there is that much room.
        let count = unsafe { poll(self.completions, room.len() as c_int, room.as_mut_ptr()) };
        done(count.min(0), "poll a completion queue").map(|()| &room[..count as usize])
    }

    #[cold]
    pub(super) fn explain(&self, failed: &verbs::Completion) -> io::Error {
        // SAFETY: it gives a static string for any number.
        let name = unsafe { CStr::from_ptr((self.device.verbs.wc_status_str)(failed.status)) };
        io::Error::other(format!(
            "a completion failed with status {} ({}, vendor error {:#x})",
            failed.status,
            name.to_string_lossy(),
            failed.vendor_err
        ))
    }

    /// Has the next completion end the sleep.
    pub(super) fn watch(&self, list: &mut Watchlist) {
        let (verbs, mut queue) = (self.device.verbs, ptr::null_mut());
        // SAFETY: the objects are ours, and the channel does not block.
        unsafe {
            while (verbs.get_cq_event)(self.channel, &mut queue, &mut ptr::null_mut()) == 0 {
                (verbs.ack_cq_events)(queue, 1);
                self.is_armed.set(false);
            }
            if !self.is_armed.get() {
                let arm = self.device.provider().ops__req_notify_cq;
                self.is_armed.set(arm(self.completions, 0) == 0);
                // One that came since the last look has raised no event.
                list.unwatched(Duration::ZERO);
            }
        }
        list.socket(self.descriptor(), true, false);
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps it open.
        unsafe { BorrowedFd::borrow_raw((*self.channel).fd) }
    }
}

/// What `create` makes, and how much it can inline. No attribute says what a device can: most refuse
/// too much, but some grant less.
fn with_inlining(request: QpRequest, create: impl Fn(&mut QpRequest) -> *mut Qp) -> (*mut Qp, u32) {
    let attempt = |wanted: u32| {
        let mut request = QpRequest { cap__max_inline_data: wanted, ..request };
        let pair = create(&mut request);
        (pair, wanted.min(request.cap__max_inline_data))
    };
    Some(attempt(188)).filter(|(pair, _)| !pair.is_null()).unwrap_or_else(|| attempt(0))
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // A forked child would destroy its parent's.
        if !self.creator.is_current() {
            return;
        }
        let verbs = self.device.verbs;
        // SAFETY: they are ours, go in the reverse order of their making, and all events are answered.
        unsafe {
            if !self.pair.is_null() {
                (verbs.destroy_qp)(self.pair);
            }
            if !self.completions.is_null() {
                (verbs.destroy_cq)(self.completions);
            }
            if !self.channel.is_null() {
                (verbs.destroy_comp_channel)(self.channel);
            }
        }
    }
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;

    #[test]
    fn no_more_is_inlined_than_the_device_has_granted() {
        for (accepted, granted, expected) in [(512, 256, 188), (512, 32, 32), (96, 96, 0)] {
            let (pair, inline) = with_inlining(blank!(QpRequest), |request| {
                let asked = std::mem::replace(&mut request.cap__max_inline_data, granted);
                if asked <= accepted { ptr::dangling_mut() } else { ptr::null_mut() }
            });
            assert_eq!((pair.is_null(), inline), (false, expected));
        }
    }
}
