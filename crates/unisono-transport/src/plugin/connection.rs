//! Sets up a plugin's connection for each direction, with handles that go over the wire.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::Plugin;
use super::abi::{Handle, Object};
use super::channel::Channel;
use crate::net::Wire;
use crate::port::{Directions, compare_notes};

#[derive(Default)]
pub(crate) struct Connection {
    pub(super) outbound: Option<Channel>,
    pub(super) inbound: Option<Channel>,
}

struct Listener(Arc<Plugin>, Object);

// SAFETY: a plugin's objects belong to no thread.
unsafe impl Send for Listener {}

pub(crate) async fn connect(
    plugin: &Arc<Plugin>,
    device: usize,
    wire: &Wire,
    directions: Directions,
    patience: Duration,
) -> io::Result<Connection> {
    const PAUSE: Duration = Duration::from_millis(1);
    let (device, mut handle) = (plugin.devices[device].0, Box::new(Handle([0; _])));
    let listen = || {
        // SAFETY: the device is one of its own.
        let made = unsafe { plugin.abi.listen(device, &mut *handle)? };
        Ok(Listener(plugin.clone(), made))
    };
    let listener = directions.receives.then(listen).transpose();
    let (mut listener, theirs) = compare_notes(wire, listener, |_| hex::encode(handle.0)).await?;
    let mut peer = Box::new(Handle([0; _]));
    hex::decode_to_slice(theirs, &mut peer.0).map_err(io::Error::other)?;

    // Either call may need the peer to go on with its own, so both ends take their turns together.
    let mut connection = Connection::default();
    for _ in 0..patience.as_millis() {
        let turn = connection.go_on(
            plugin,
            directions.sends.then_some((device, &mut peer)),
            &mut listener,
        );
        if compare_notes(wire, turn, |&is_done| is_done).await? == (true, true) {
            return Ok(connection);
        }
        tokio::time::sleep(PAUSE).await;
    }
    Err(io::Error::other(format!("the network plugin {} makes no connection", plugin.abi.file)))
}

impl Connection {
    /// Says whether this end has all that it needs.
    fn go_on(
        &mut self,
        plugin: &Arc<Plugin>,
        peer: Option<(i32, &mut Handle)>,
        listener: &mut Option<Listener>,
    ) -> io::Result<bool> {
        // Each call may make only one small step.
        const CALLS: usize = 16;
        let (sends, mut peer) = (peer.is_some(), peer);
        let open = |comm: Object, sends| {
            // SAFETY: it is given only what the plugin has just made.
            (!comm.is_null()).then(|| unsafe { Channel::new(plugin, comm, sends) })
        };
        for _ in 0..CALLS {
            if let (None, Some((device, handle))) = (&self.outbound, &mut peer) {
                // SAFETY: the handle is from a plugin of the same name.
                let comm = unsafe { plugin.abi.connect(*device, *handle)? };
                self.outbound = open(comm, true).transpose()?;
            }
            if let (None, Some(listener)) = (&self.inbound, &listener) {
                // SAFETY: it is live.
                self.inbound =
                    open(unsafe { plugin.abi.accept(listener.1)? }, false).transpose()?;
            }
        }
        self.inbound.as_mut().map_or(Ok(()), Channel::advance)?;
        Ok(self.outbound.is_some() == sends && self.inbound.is_some() == listener.is_some())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: it is live and ours.
        let _ = unsafe { self.0.abi.close_listener(self.1) };
    }
}
