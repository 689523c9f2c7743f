//! The secret of a job, and how to find its rank 0.

use std::sync::Arc;

use unisono_observe::log;
use unisono_types::{Error, Result};

use crate::net::{Contact, Gate, Network, Ports};
use crate::rendezvous::Signpost;
use crate::secret::Secret;

const MAGIC: &[u8; 7] = b"UNISONO";
const VERSION: u8 = 1;
const KEY: std::ops::Range<usize> = 8..40;
const KIND: usize = 40;
const GUESSABLE: usize = 41;
const PORT: usize = 42;
/// Packed addresses, or a host's name.
const PLACE: usize = 44;

/// What a unique id holds.
#[derive(Clone)]
pub struct Invitation {
    pub(crate) secret: Secret,
    pub(crate) way: Way,
}

/// How ranks on other hosts find rank 0. Those on its host need none.
#[derive(Clone)]
pub(crate) enum Way {
    None,
    /// The process that made the id tells them. It may be no rank at all.
    Signpost {
        secret: Secret,
        contact: Contact,
        own: Option<Arc<Signpost>>,
    },
    /// The user has said where it is to listen.
    Address {
        host: String,
        port: u16,
    },
    /// It is listening already, for another communicator. Rank 0 has that gate.
    Known(Contact, Option<Arc<Gate>>),
}

impl Invitation {
    /// The size of an id, which is that of NCCL's.
    pub const BYTES: usize = 128;

    /// A random one for ranks on any hosts. This process listens until they have met.
    pub fn new(network: &Network) -> Result<Self> {
        let secret = Secret::random()?;
        let way = match Signpost::put_up(&secret, network) {
            Ok((own, contact)) => Way::Signpost { secret: secret.clone(), contact, own: Some(own) },
            // A sandbox with no network can still run a job of its own.
            Err(error) if network.interfaces.is_any() && network.ports == Ports::ANY => {
                log!(Net, Info, "the new id serves for this host only: {error}");
                Way::None
            }
            Err(error) => return Err(error),
        };
        Ok(Self { secret, way })
    }

    /// A random one for ranks on this host.
    pub fn local() -> Result<Self> {
        Ok(Self { secret: Secret::random()?, way: Way::None })
    }

    /// One for ranks on this host that is the same for all who give the same words.
    pub fn named(job: &str, password: Option<&str>) -> Self {
        Self { secret: Secret::from_words(job, password), way: Way::None }
    }

    /// One that is the same for all who give the same port and password. Hosts may know rank 0's
    /// by different names.
    pub fn at(address: &str, password: Option<&str>) -> Result<Self> {
        let (host, port) = split_address(address)?;
        let most = Self::BYTES - PLACE;
        if host.len() > most {
            let problem =
                format!("an id has room for a host name of {most} bytes, not for `{host}`");
            return Err(Error::invalid_argument(problem));
        }
        Self::named(&format!("port {port}"), password).meeting_at(address)
    }

    /// The same secret, with rank 0 listening at `host:port`.
    pub fn meeting_at(&self, address: &str) -> Result<Self> {
        let (host, port) = split_address(address)?;
        Ok(Self { secret: self.secret.clone(), way: Way::Address { host: host.into(), port } })
    }

    /// Another, which every holder of this one can work out for itself. It cannot become bytes.
    pub fn derive(&self, purpose: &str) -> Self {
        Self { secret: self.secret.derive(purpose), way: self.way.clone() }
    }

    /// What it is known by in public.
    pub fn name(&self) -> String {
        hex::encode(&self.secret.name()[..4])
    }

    /// The same as a number, with more digits.
    pub fn hash(&self) -> u64 {
        self.secret.name()[..8].iter().fold(0, |hash, &byte| hash << 8 | u64::from(byte))
    }

    /// Whether both lead to the same job.
    pub fn is_same(&self, other: &Self) -> bool {
        self.secret == other.secret
    }

    /// Format 1: magic, version, secret, the kind of way, a flag, the port, and the place.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..MAGIC.len()].copy_from_slice(MAGIC);
        bytes[MAGIC.len()] = VERSION;
        bytes[KEY].copy_from_slice(&self.secret.key);
        bytes[GUESSABLE] = self.secret.is_guessable.into();
        let (kind, port) = match &self.way {
            Way::None | Way::Known(..) => (0, 0),
            Way::Signpost { contact, own, .. } => {
                own.iter().for_each(Signpost::stay_until_used);
                contact.pack(&mut bytes[PLACE..]);
                (1, contact.port)
            }
            Way::Address { host, port } => {
                bytes[PLACE..].iter_mut().zip(host.bytes()).for_each(|(to, from)| *to = from);
                (2, *port)
            }
        };
        bytes[KIND] = kind;
        bytes[PORT..PLACE].copy_from_slice(&port.to_le_bytes());
        bytes
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let problem = match bytes.strip_prefix(MAGIC) {
            _ if bytes.len() != Self::BYTES => {
                format!("it has {} bytes instead of {}", bytes.len(), Self::BYTES)
            }
            Some([VERSION, ..]) => match Self::unpack(bytes) {
                Some(invitation) => return Ok(invitation),
                None => "its address is damaged".into(),
            },
            Some([version, ..]) => {
                format!("it has format {version}, and this library reads {VERSION}")
            }
            _ => "Unisono did not make it".into(),
        };
        Err(Error::invalid_argument(format!("invalid unique id: {problem}")))
    }

    fn unpack(bytes: &[u8]) -> Option<Self> {
        let secret =
            Secret { key: bytes[KEY].try_into().ok()?, is_guessable: bytes[GUESSABLE] != 0 };
        let (port, place) = (u16::from_le_bytes([bytes[PORT], bytes[PORT + 1]]), &bytes[PLACE..]);
        let way = match bytes[KIND] {
            0 => Way::None,
            1 => {
                let contact = Contact::unpack(port, place).filter(|it| !it.addresses.is_empty())?;
                Way::Signpost { secret: secret.clone(), contact, own: None }
            }
            2 => Way::Address {
                host: str::from_utf8(place).ok()?.trim_end_matches('\0').into(),
                port,
            },
            _ => return None,
        };
        Some(Self { secret, way })
    }
}

fn split_address(address: &str) -> Result<(&str, u16)> {
    fn split(address: &str) -> Option<(&str, u16)> {
        let (host, port) = address.rsplit_once(':')?;
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let host = bare.or((!host.contains(':')).then_some(host))?;
        let is_name = !host.is_empty() && !host.contains(['/', ' ', '\0']);
        Some((host, port.parse().ok()?)).filter(|&(_, port)| is_name && port != 0)
    }
    split(address.trim()).ok_or_else(|| {
        Error::invalid_argument(format!(
            "`{address}` is not a host and a port, such as node1:29600 or [fd00::1]:29600"
        ))
    })
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;

    #[test]
    fn every_kind_survives_as_bytes() {
        let network = Network { interfaces: "lo".parse().unwrap(), ..Network::default() };
        let at = Invitation::at("[fd00::1]:29600", None);
        for invitation in [Invitation::local(), Invitation::new(&network), at] {
            let bytes = invitation.unwrap().to_bytes();
            assert_eq!(Invitation::from_bytes(&bytes).unwrap().to_bytes(), bytes);
        }
    }

    #[test]
    fn foreign_bytes_are_refused_with_the_reason() {
        let [mut newer, mut damaged] = [Invitation::local().unwrap().to_bytes(); 2];
        newer[MAGIC.len()] = 9;
        (damaged[KIND], damaged[PLACE]) = (1, 200);
        for (bytes, reason) in [
            (&[0; 128][..], "did not make"),
            (&[1; 5], "5 bytes"),
            (&newer, "format 9"),
            (&damaged, "damaged"),
        ] {
            let message = Invitation::from_bytes(bytes).err().unwrap().to_string();
            assert!(message.contains(reason), "{message}");
        }
    }

    #[test]
    fn an_address_needs_a_host_and_a_port() {
        assert_eq!(split_address(" node-1.lan:80\r").unwrap(), ("node-1.lan", 80));
        for text in ["node", ":80", "node:0", "node:70000", "fd00::1:80", "tcp://node:80"] {
            assert!(split_address(text).unwrap_err().to_string().contains(text));
        }
    }
}
