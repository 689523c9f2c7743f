//! A place where the holders of one secret can reach this process.

use std::io;
use std::sync::Arc;

use super::listener::{Listener, Tenant};
use super::socket::unix_address;
use super::{Gate, Socket, Wire};
use crate::secret::Secret;
use crate::{Creator, Monitor, lock};

/// It is open to this host, and through a gate to others, until it is dropped.
pub(crate) struct Door {
    tenant: Arc<Tenant>,
    gate: Option<Arc<Gate>>,
    creator: Creator,
    _local: Listener,
}

impl Door {
    /// Fails with `AddrInUse` if this host has that door already. The monitor calls `receive`.
    pub(crate) fn open(
        monitor: &Monitor,
        secret: Secret,
        receive: impl Fn(Wire) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let socket = Socket::unix()?;
        rustix::net::bind(&socket, &unix_address(&secret)?)?;
        let tenant = Arc::new(Tenant { secret, receive: Box::new(receive) });
        let only = tenant.clone();
        let local = Listener::start(monitor, socket, move |_| Some(only.clone()))?;
        Ok(Self { tenant, gate: None, creator: Creator::current(), _local: local })
    }

    pub(crate) fn gate(&self) -> Option<Arc<Gate>> {
        self.gate.clone()
    }

    pub(crate) fn open_to_other_hosts(&mut self, gate: Arc<Gate>) {
        lock(&gate.tenants).insert(self.tenant.secret.name(), self.tenant.clone());
        self.gate = Some(gate);
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        if let Some(gate) = self.gate.as_ref().filter(|_| self.creator.is_current()) {
            lock(&gate.tenants).remove(&self.tenant.secret.name());
        }
    }
}
