//! The TCP port of a process. All its communicators share it, so that a small range suffices.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::str::FromStr;
use std::sync::{Arc, Mutex, Weak};

use rustix::net::sockopt;
use unisono_observe::log;
use unisono_types::{Error, Result};

use super::listener::{Listener, Tenant};
use super::{Contact, Network, Socket};
use crate::fork::PerProcess;
use crate::secret::Name;
use crate::{Monitor, lock};

/// The ports from which to take one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ports(u16, u16);

impl Ports {
    pub(crate) const ANY: Self = Self(0, 0);

    fn allows(self, port: u16) -> bool {
        self == Self::ANY || (self.0..=self.1).contains(&port)
    }
}

impl FromStr for Ports {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self(first, last)),
            _ => Err(Error::invalid_argument(format!(
                "`{text}` is not a port or a range of ports, such as 5000-5015"
            ))),
        }
    }
}

pub(super) type Tenants = Arc<Mutex<HashMap<Name, Arc<Tenant>>>>;

pub(crate) struct Gate {
    port: u16,
    /// Empty for every address.
    bound_to: Vec<IpAddr>,
    pub(super) tenants: Tenants,
    _listeners: Vec<Listener>,
}

impl Gate {
    /// A gate as the settings ask, and how to find it.
    pub(crate) fn open(monitor: &Monitor, network: &Network) -> Result<(Arc<Self>, Contact)> {
        let addresses = network.interfaces.addresses()?;
        let bound_to = if network.interfaces.is_any() { &[] } else { &addresses[..] };
        // For NICs that share a subnet.
        let links = if bound_to.len() > 1 { network.interfaces.link_local() } else { Vec::new() };
        let links: Vec<_> = links.into_iter().map(|(_, link)| link).collect();
        let gate = Self::shared(monitor, bound_to, &links, network.ports).map_err(|cause| {
            let Ports(first, last) = network.ports;
            let action = match first {
                0 => "listen on a TCP port".into(),
                _ => format!("listen on any of UNISONO_PORTS={first}-{last}, of which each process of a host needs one"),
            };
            Error::system(action, cause)
        })?;
        let contact = Contact::new(gate.port, addresses);
        Ok((gate, contact))
    }

    /// The gate at an address that the user gave. A name may stand for another address on other
    /// hosts than here, so this listens everywhere unless it plainly means loopback.
    pub(crate) fn open_at(monitor: &Monitor, host: &str, port: u16) -> Result<Arc<Self>> {
        let loopback = Self::loopback(host);
        Self::shared(monitor, loopback.as_slice(), &[], Ports(port, port)).map_err(|cause| {
            Error::system(format!("listen on port {port} for the other ranks"), cause)
        })
    }

    /// The loopback address that `host` plainly means.
    pub(crate) fn loopback(host: &str) -> Option<IpAddr> {
        let literal =
            if host == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { host.parse() };
        literal.ok().filter(IpAddr::is_loopback)
    }

    fn shared(
        monitor: &Monitor,
        bound_to: &[IpAddr],
        links: &[(Ipv6Addr, u32)],
        ports: Ports,
    ) -> io::Result<Arc<Self>> {
        static OPEN: PerProcess<Mutex<Vec<Weak<Gate>>>> = PerProcess::new();
        let mut open = lock(OPEN.get());
        open.retain(|gate| gate.strong_count() > 0);
        let fits = |gate: &Arc<Self>| gate.bound_to == bound_to && ports.allows(gate.port);
        if let Some(gate) = open.iter().filter_map(Weak::upgrade).find(fits) {
            return Ok(gate);
        }
        // The kernel's choice for the first address may be taken on the second.
        let tries = if ports == Ports::ANY { 8 } else { 1 };
        let mut outcome = Err(io::ErrorKind::AddrInUse.into());
        for port in (ports.0..=ports.1).flat_map(|port| std::iter::repeat_n(port, tries)) {
            outcome = Self::bind(monitor, bound_to, links, port).map(Arc::new);
            if !outcome.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::AddrInUse) {
                break;
            }
        }
        outcome.inspect(|gate| open.push(Arc::downgrade(gate)))
    }

    fn bind(
        monitor: &Monitor,
        bound_to: &[IpAddr],
        links: &[(Ipv6Addr, u32)],
        mut port: u16,
    ) -> io::Result<Self> {
        let tenants = Tenants::default();
        let mut listen_at = |mut address: SocketAddr| {
            address.set_port(port);
            let socket = Socket::tcp(address)?;
            sockopt::set_socket_reuseaddr(&socket, true)?;
            if address.is_ipv6() {
                sockopt::set_ipv6_v6only(&socket, false)?;
            }
            rustix::net::bind(&socket, &address)?;
            port = SocketAddr::try_from(rustix::net::getsockname(&socket)?)?.port();
            let tenants = tenants.clone();
            Listener::start(monitor, socket, move |name| lock(&tenants).get(name).cloned())
        };
        let mut listen = |address: IpAddr| listen_at((address, 0).into());
        let mut listeners =
            bound_to.iter().map(|&it| listen(it)).collect::<io::Result<Vec<_>>>()?;
        let loopback = Ipv4Addr::LOCALHOST.into();
        if bound_to.is_empty() {
            listeners.push(listen(Ipv6Addr::UNSPECIFIED.into()).or_else(
                |cause| match cause.kind() {
                    io::ErrorKind::AddrInUse => Err(cause),
                    _ => listen(Ipv4Addr::UNSPECIFIED.into()),
                },
            )?);
        } else if !bound_to.contains(&loopback) {
            // Visitors from this host come that way.
            match listen(loopback) {
                Err(cause) if cause.kind() == io::ErrorKind::AddrNotAvailable => {}
                listener => listeners.push(listener?),
            }
        }
        let on_link = |&(address, scope): &_| SocketAddrV6::new(address, 0, 0, scope).into();
        listeners.extend(links.iter().map(on_link).filter_map(|it| listen_at(it).ok()));
        log!(Net, Info, "listening on port {port}");
        Ok(Self { port, bound_to: bound_to.to_vec(), tenants, _listeners: listeners })
    }
}
