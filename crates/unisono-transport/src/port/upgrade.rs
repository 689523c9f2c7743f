//! Turns an authenticated TCP connection into an RDMA or plugin stream. Both ends run the same steps
//! and compare notes after each, so they always come to the same result.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use unisono_observe::log;
use unisono_types::{Error, Result};

use super::{Conduit, Directions, Nics, Route, Routes};
use crate::net::{Network, Wire};
use crate::plugin::{self, Plugin};
use crate::{GpuMemory, GpuPool, Plane, lock, rdma};

/// The networks other than TCP that a rank has.
#[derive(Default)]
pub(crate) struct Fabrics {
    rdma: Vec<rdma::Nic>,
    plugin: Option<Arc<Plugin>>,
    /// It goes with the GPU's executor, whose thread may call the driver to free it.
    gpu_pool: OnceLock<Weak<GpuPool>>,
    /// Why an RDMA port does not lead to another. Finding that out takes seconds.
    dead_ends: Mutex<HashMap<(usize, rdma::Address), String>>,
}

/// What is to be set up.
pub(crate) struct Negotiation<'a> {
    pub(crate) routes: &'a Routes,
    pub(crate) route: Route,
    pub(crate) plane: Plane,
    pub(crate) theirs: &'a Nics,
    pub(crate) directions: Directions,
    pub(crate) patience: Duration,
}

impl Fabrics {
    pub(crate) fn open(network: &Network) -> Result<(Self, Nics)> {
        let plugin = network.plugin.as_deref().map(Plugin::load).transpose()?;
        let rdma = rdma::nics(&network.rdma, &network.speeds)?;
        let nics = Nics {
            tcp: Some(network.tcp_nics()).filter(|nics| nics.len() > 1).unwrap_or_default(),
            rdma: rdma.iter().map(|nic| nic.address).collect(),
            insists_on_rdma: network.rdma.is_demanded(),
            plugin: plugin.as_ref().map(|plugin| plugin.summary(&network.speeds)),
        };
        Ok((Self { rdma, plugin, ..Self::default() }, nics))
    }

    /// Connections for the GPU's calls get a ring in it from now on.
    pub(crate) fn open_gpu_pool(
        &self,
        peers: usize,
        allocate: impl FnOnce(usize) -> Result<GpuMemory>,
    ) -> Result<Arc<GpuPool>> {
        if self.plugin.is_some() {
            return Err(Error::unsupported("a network plugin is given only host memory"));
        } else if self.rdma.is_empty() {
            return Err(Error::unsupported("it has no RDMA port"));
        }
        let pool = GpuPool::open(&self.rdma, peers, allocate)?;
        self.gpu_pool.get_or_init(|| Arc::downgrade(&pool));
        Ok(pool)
    }

    pub(crate) fn has_gpu_pool(&self) -> bool {
        self.gpu_pool.get().is_some()
    }

    pub(crate) async fn upgrade(&self, wire: Wire, task: Negotiation<'_>) -> io::Result<Conduit> {
        let Negotiation { routes, route, plane, theirs, directions, patience } = task;
        let pool = self.gpu_pool.get().filter(|_| plane == Plane::Device).and_then(Weak::upgrade);
        let is_tried = |index| route == Route::Best || route == Route::Fabric(index);
        let mut causes = Vec::new();
        for (index, pair) in (0..).zip(&routes.fabric).filter(|&(index, _)| is_tried(index)) {
            if let Some(plugin) = self.plugin.as_ref().filter(|_| routes.is_plugin) {
                let connection = plugin::connect(plugin, pair.own, &wire, directions, patience);
                let connection = connection.await.inspect_err(|cause| {
                    // Nothing else would tell of a lane that a port can do without.
                    if route != Route::Best && cause.kind() == io::ErrorKind::Other {
                        log!(Net, Warn, "cannot use {}: {cause}", plugin.device_name(pair.own));
                    }
                })?;
                let stream = plugin::Stream::new(connection, wire.into_socket())?;
                return Ok(Conduit::Plugin(Box::new(stream), index));
            }
            let key = (pair.own, theirs.rdma[pair.theirs]);
            let known = lock(&self.dead_ends).get(&key).cloned();
            let nic = known.map_or(Ok(&self.rdma[pair.own]), |why| Err(io::Error::other(why)));
            match rdma::connect(nic, &key.1, &wire, directions, pool.as_ref()).await {
                Ok(connection) => {
                    let stream = rdma::Stream::new(connection, wire.into_socket());
                    return Ok(Conduit::Rdma(Box::new(stream), index));
                }
                // The peer has gone, which says nothing about its host.
                Err(cause) if cause.kind() != io::ErrorKind::Other => return Err(cause),
                Err(cause) => {
                    if lock(&self.dead_ends).insert(key, cause.to_string()).is_none() {
                        let name = &self.rdma[pair.own].name;
                        log!(Net, Warn, "cannot use {name} to reach {}: {cause}", key.1);
                    }
                    causes.push(cause.to_string());
                }
            }
        }
        if route == Route::Best && !routes.insists {
            return Ok(Conduit::Tcp(wire.into_socket().into()));
        }
        if causes.is_empty() {
            causes.push("no two RDMA ports of theirs are on the same kind of network".into());
        }
        Err(io::Error::other(causes.join("; ")))
    }
}

/// Tells the peer how a step has gone here, and succeeds only if it has at both ends.
pub(crate) async fn compare_notes<T, Note: Serialize + DeserializeOwned>(
    wire: &Wire,
    outcome: io::Result<T>,
    note: impl FnOnce(&T) -> Note,
) -> io::Result<(T, Note)> {
    wire.say(&outcome.as_ref().map(note).map_err(ToString::to_string)).await?;
    let theirs: std::result::Result<Note, String> = wire.hear().await?;
    let own = outcome.map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok((own, theirs.map_err(|why| io::Error::other(format!("at its end, {why}")))?))
}
