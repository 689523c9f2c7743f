//! Explores every interleaving of the real synchronisation code. Run with `--cfg unisono_loom`.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::sync::Arc;
use loom::thread;
use unisono_types::Fingerprint;

use crate::mailbox::{Credit, Line, Ring};
use crate::revocation::Borrowing;
use crate::sync::{AtomicU32, AtomicU64, UnsafeCell};
use crate::{Doorbell, Receiver, Sender, lines_for};

const CALL: Fingerprint = Fingerprint { call: 1, count: 2 };
/// What a message brings where nothing has come the other way: the start of a ring of two lines.
const NO_CREDIT: u32 = u32::MAX - 2;

struct Mailbox {
    credit: Credit,
    lines: [Line; 2],
}

impl Mailbox {
    fn new() -> Box<Self> {
        let line = |_| Line { flag: AtomicU64::new(0), bytes: UnsafeCell::new([0; _]) };
        Box::new(Self { credit: Credit(AtomicU32::new(0)), lines: [0, 1].map(line) })
    }

    fn ends(&self) -> (Sender, Receiver) {
        let lines = NonNull::from(&self.lines).cast();
        // SAFETY: each model joins its threads before it drops the mailbox.
        let ring = unsafe { Ring::new(NonNull::from(&self.credit), lines, 2) };
        (Sender::new(ring), Receiver::new(ring))
    }
}

/// Memory outside the mailbox, such as a staging slot. Loom reports any race on it.
struct Data(UnsafeCell<u8>);

// SAFETY: that access is ordered is what the models check.
unsafe impl Sync for Data {}

impl Data {
    fn set(&self, value: u8) {
        // SAFETY: checked by loom.
        self.0.with_mut(|cell| unsafe { *cell = value });
    }

    fn get(&self) -> u8 {
        // SAFETY: checked by loom.
        self.0.with(|cell| unsafe { *cell })
    }
}

fn spin_until<T>(mut look: impl FnMut() -> Option<T>) -> T {
    loop {
        match look() {
            Some(found) => return found,
            None => thread::yield_now(),
        }
    }
}

fn sleep_until(doorbell: &Doorbell, mut ready: impl FnMut() -> bool) {
    while !ready() {
        doorbell.announce_sleep();
        if !ready() {
            doorbell.sleep(Duration::MAX);
        }
    }
    doorbell.withdraw();
}

fn post(sender: &mut Sender, released: u32, payload: &[u8]) {
    assert!(sender.has_room(lines_for(payload.len())));
    // SAFETY: there is room.
    unsafe { sender.post(CALL, released, payload.as_ptr(), payload.len()) };
}

fn take<const LEN: usize>(receiver: &mut Receiver) -> Option<[u8; LEN]> {
    let mut payload = [0; LEN];
    // SAFETY: each model knows the length of its messages.
    unsafe { receiver.take(payload.as_mut_ptr(), LEN) }.then_some(payload)
}

#[test]
fn loom_packets_arrive_whole_and_lines_are_reused_safely() {
    loom::model(|| {
        let mailbox = Mailbox::new();
        let (mut sender, mut receiver) = mailbox.ends();
        let writer = thread::spawn(move || {
            for value in [1, 2] {
                spin_until(|| sender.has_room(2).then_some(()));
                post(&mut sender, NO_CREDIT, &[value; 64]);
            }
        });
        for value in [1, 2] {
            assert_eq!(spin_until(|| receiver.peek(0)).0, CALL);
            assert_eq!(spin_until(|| take(&mut receiver)), [value; 64]);
            receiver.release();
        }
        writer.join().unwrap();
    });
}

#[test]
fn loom_credit_on_a_reply_protects_a_staging_slot() {
    loom::model(|| {
        let (there, back) = (Mailbox::new(), Mailbox::new());
        let ((mut sender, mut receiver), (mut replier, replies)) = (there.ends(), back.ends());
        let slot = Arc::new(Data(UnsafeCell::new(0)));
        let reader = thread::spawn({
            let slot = slot.clone();
            move || {
                spin_until(|| receiver.peek(0));
                take::<0>(&mut receiver).unwrap();
                assert_eq!(slot.get(), 1);
                receiver.release();
                post(&mut replier, receiver.released(), &[]);
            }
        });
        slot.set(1);
        post(&mut sender, NO_CREDIT, &[]);
        sender.note_released(spin_until(|| replies.peek(0)).1);
        assert!(sender.is_all_released());
        slot.set(2);
        reader.join().unwrap();
    });
}

#[test]
fn loom_neither_a_message_nor_its_credit_is_slept_through() {
    loom::model(|| {
        let mailbox = Mailbox::new();
        let (mut sender, mut receiver) = mailbox.ends();
        let bells = Arc::new([Doorbell::default(), Doorbell::default()]);
        let reader = thread::spawn({
            let bells = bells.clone();
            move || {
                sleep_until(&bells[1], || receiver.peek(0).is_some());
                take::<0>(&mut receiver).unwrap();
                receiver.release();
                Doorbell::ring_all([&bells[0]]);
            }
        });
        post(&mut sender, NO_CREDIT, &[]);
        Doorbell::ring_all([&bells[1]]);
        sleep_until(&bells[0], || sender.is_all_released());
        reader.join().unwrap();
    });
}

#[test]
fn loom_revoked_memory_is_never_read() {
    loom::model(|| {
        let shared = Arc::new((Borrowing::default(), AtomicU32::new(0), Data(UnsafeCell::new(1))));
        let borrower = thread::spawn({
            let shared = shared.clone();
            move || shared.0.during(&shared.1, || shared.2.get())
        });
        let (borrowing, failed, lent) = &*shared;
        failed.store(1, Relaxed);
        borrowing.outwait();
        lent.set(0);
        assert_ne!(borrower.join().unwrap(), Some(0));
    });
}
