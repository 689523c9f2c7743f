//! Messages whose payload goes from or to GPU memory.
//!
//! They are framed like any other, so either end can do without. A tile is never cut into stripes,
//! since a kernel reads it where it has arrived: lanes take turns instead.

use unisono_types::Fingerprint;

use super::{Conduit, FINGERPRINT, Port, encode, lengths};
use crate::GpuTile;

/// Where a payload is that was allowed to stay in GPU memory.
pub enum Arrival {
    /// Some of it has yet to come.
    Pending,
    /// It is on the host, or is to be read from there.
    OnHost,
    /// At this device address, until the next receive on its port.
    OnGpu(u64),
}

impl Port {
    /// Whether it can send from GPU memory. That is not known before it has connected.
    pub fn takes_tiles(&mut self) -> bool {
        self.lanes[0].connect(&self.endpoint, true);
        matches!(self.lanes[0].conduit(), Some(Conduit::Rdma(..)))
    }

    /// As [`Self::send`], for the first `len` bytes of a tile. It must have said that it takes them.
    pub fn send_tile(&mut self, call: Fingerprint, tile: &GpuTile, len: usize) {
        if !self.routes.stripes(len) {
            return self.lanes[0].send_tile(&encode(call), tile, len);
        }
        self.split(len, 1);
        self.outgoing[..FINGERPRINT].copy_from_slice(&encode(call));
        match lengths(&self.outgoing).position(|share| share == len) {
            Some(lane @ 1..) => {
                self.lanes[0].send([&self.outgoing, &[]], false);
                self.lanes[lane].send_tile(&[], tile, len);
            }
            _ => self.lanes[0].send_tile(&self.outgoing, tile, len),
        }
    }

    /// As [`Self::receive`], but a tile that has come to GPU memory is left there.
    pub fn receive_tile(
        &mut self,
        call: Fingerprint,
        payload: &mut [u8],
    ) -> Result<Arrival, Fingerprint> {
        let (len, is_striped) = (payload.len(), self.routes.stripes(payload.len()));
        let header = if is_striped { self.incoming.len() } else { FINGERPRINT };
        self.moved += self.lanes[0].read(&self.endpoint, [&mut self.incoming[..header], &mut []]);
        self.check(call)?;
        if self.lanes[0].is_awaited {
            return Ok(Arrival::Pending);
        }
        let place = if is_striped {
            self.add_lanes();
            lengths(&self.incoming).position(|share| share == len)
        } else {
            Some(0)
        };
        let before = if place == Some(0) { header } else { 0 };
        let lane = place.and_then(|place| self.lanes.get_mut(place));
        let untouched = lane.filter(|lane| lane.received == before && len > 0);
        match untouched.map_or(Arrival::OnHost, |lane| lane.take_tile(&self.endpoint, len)) {
            Arrival::OnGpu(address) => {
                (self.lanes[0].received, self.moved) = (0, self.moved + len);
                Ok(Arrival::OnGpu(address))
            }
            Arrival::OnHost if self.receive(call, payload)? => Ok(Arrival::OnHost),
            _ => Ok(Arrival::Pending),
        }
    }
}
