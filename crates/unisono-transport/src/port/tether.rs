//! The TCP connection beside an RDMA or plugin stream. Those do not notice a peer's end while they
//! are idle, and cannot tell it what went wrong.

use std::cell::OnceCell;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crate::Watchlist;
use crate::net::Socket;

pub(crate) struct Tether {
    socket: Socket,
    /// For what the peer did on the other network before it hung up, which its goodbye may overtake.
    grace: Duration,
    end: OnceCell<(Instant, String)>,
}

impl Tether {
    pub(crate) fn new(socket: Socket, grace: Duration) -> Self {
        socket.keep_alive();
        Self { socket, grace, end: OnceCell::new() }
    }

    /// Also looks at the socket, which keeps that system call out of short waits.
    pub(crate) fn watch(&self, list: &mut Watchlist) {
        if self.end.get().is_none() {
            let mut words = [0; 512];
            let reason = match self.socket.read([&mut words, &mut []]) {
                Ok(0) => return list.socket(self.socket.as_fd(), true, false),
                Ok(len) => format!("at its end, {}", String::from_utf8_lossy(&words[..len])),
                Err(cause) => cause.to_string(),
            };
            self.end.get_or_init(|| (Instant::now(), reason));
        }
        list.unwatched(self.grace / 10);
    }

    /// Why nothing more is to be expected. It holds only for a look at the stream that follows.
    pub(crate) fn end(&self) -> Option<String> {
        self.end.get().filter(|(when, _)| when.elapsed() > self.grace).map(|(_, why)| why.clone())
    }

    /// Starts the grace afresh, since data is still coming.
    pub(crate) fn note_progress(&mut self) {
        self.end.get_mut().into_iter().for_each(|(when, _)| *when = Instant::now());
    }

    /// Tells the peer why the stream has failed.
    pub(crate) fn tell(&self, reason: &str) {
        let _ = self.socket.write([reason.as_bytes(), &[]]);
    }
}
