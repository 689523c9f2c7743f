//! A stream of bytes on a plugin's connections.
//!
//! A plugin moves nothing unless it is called, and has nothing to sleep on. So a waiting rank naps
//! between looks, and the courier takes in what comes while the rank is busy elsewhere.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::channel::Channel;
use super::connection::Connection;
use crate::net::Socket;
use crate::port::{Tether, transfer};
use crate::{Creator, Monitor, Watchlist, lock};

const LONGEST_NAP: Duration = Duration::from_millis(1);
const COURIER_PERIOD: Duration = Duration::from_millis(20);
/// A send that the plugin calls done may still be in a queue of the host that has hung up.
const GRACE: Duration = Duration::from_secs(3);
/// Beyond this, a sender has to wait for the receiver's call.
const MOST_SET_ASIDE: usize = 256 << 10;

pub(crate) struct Stream {
    outbound: Option<Channel>,
    inbox: Arc<Mutex<Inbox>>,
    tether: Tether,
    /// That of the sending direction.
    failure: Option<String>,
    creator: Creator,
}

struct Inbox {
    channel: Option<Channel>,
    /// What the courier has taken out of the slots.
    set_aside: VecDeque<u8>,
    was_read: bool,
    failure: Option<String>,
}

impl Stream {
    pub(crate) fn new(connection: Connection, socket: Socket) -> io::Result<Self> {
        let Connection { outbound, inbound: channel } = connection;
        let receives = channel.is_some();
        let inbox = Inbox { channel, set_aside: VecDeque::new(), was_read: false, failure: None };
        let inbox = Arc::new(Mutex::new(inbox));
        if receives {
            let inbox = Arc::downgrade(&inbox);
            let visit = move || inbox.upgrade().is_some_and(|inbox| lock(&inbox).make_room());
            Monitor::courier().map_err(io::Error::other)?.repeat(COURIER_PERIOD, visit);
        }
        let tether = Tether::new(socket, GRACE);
        Ok(Self { outbound, inbox, tether, failure: None, creator: Creator::current() })
    }

    pub(crate) fn write(&mut self, parts: [&[u8]; 2]) -> io::Result<usize> {
        let sent = self.on_outbound(|channel| channel.send(parts))?;
        self.tether.end().filter(|_| sent == 0).map_or(Ok(sent), |why| Err(io::Error::other(why)))
    }

    pub(crate) fn poll(&mut self) -> io::Result<()> {
        let end = self.tether.end();
        self.on_outbound(Channel::advance)?;
        // The peer's sends may depend on it, while this rank waits for its own.
        lock(&self.inbox).advance();
        end.filter(|_| self.in_flight() > 0).map_or(Ok(()), |why| Err(io::Error::other(why)))
    }

    pub(crate) fn read(&mut self, mut parts: [&mut [u8]; 2]) -> io::Result<usize> {
        let (end, inbox) = (self.tether.end(), &mut *lock(&self.inbox));
        inbox.was_read = true;
        inbox.advance();
        let mut len = transfer(&mut <[_; 2]>::from(inbox.set_aside.as_slices()), &mut parts);
        inbox.set_aside.drain(..len);
        if let Some(channel) = &mut inbox.channel {
            channel.consume(|message| {
                let taken = transfer(&mut [message], &mut parts);
                len += taken;
                taken
            });
        }
        if len > 0 {
            self.tether.note_progress();
            // So that the slots are on offer again when the call ends.
            inbox.advance();
            return Ok(len);
        }
        inbox.failure.as_ref().inspect(|why| self.tether.tell(why));
        inbox.failure.clone().or(end).map_or(Ok(0), |why| Err(io::Error::other(why)))
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.outbound.as_ref().map_or(0, Channel::in_flight)
    }

    pub(crate) fn has_data(&mut self) -> bool {
        let mut inbox = lock(&self.inbox);
        inbox.advance();
        !inbox.set_aside.is_empty() || inbox.channel.as_ref().is_some_and(Channel::has_data)
    }

    pub(crate) fn watch(&self, list: &mut Watchlist) {
        list.unwatched(LONGEST_NAP);
        self.tether.watch(list);
    }

    fn on_outbound<T: Default>(
        &mut self,
        action: impl FnOnce(&mut Channel) -> io::Result<T>,
    ) -> io::Result<T> {
        if let Some(why) = &self.failure {
            return Err(io::Error::other(why.clone()));
        }
        self.outbound.as_mut().map_or(Ok(T::default()), action).inspect_err(|cause| {
            self.tether.tell(self.failure.insert(cause.to_string()));
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Now, and not on the courier while the process exits. In a forked child, it may be locked.
        if self.creator.is_current() {
            lock(&self.inbox).channel = None;
        }
    }
}

impl Inbox {
    fn advance(&mut self) {
        if let (Some(channel), None) = (&mut self.channel, &self.failure) {
            self.failure = channel.advance().err().map(|cause| cause.to_string());
        }
    }

    /// Returns whether more may come.
    fn make_room(&mut self) -> bool {
        if !std::mem::take(&mut self.was_read) {
            self.advance();
            let (channel, set_aside) = (self.channel.as_mut(), &mut self.set_aside);
            channel.into_iter().for_each(|channel| {
                channel.consume(|message| {
                    let len = message.len().min(MOST_SET_ASIDE - set_aside.len());
                    set_aside.extend(&message[..len]);
                    len
                });
            });
            self.advance();
        }
        self.failure.is_none()
    }
}
