//! The name and secret of a job.

use std::fmt;
use std::str::FromStr;

use unisono_transport::Invitation;
use unisono_types::{Error, Result};

use crate::Settings;

/// What ranks need in order to form a communicator. Make one, and hand it to every rank.
///
/// It holds the job's secret: whoever has it can join and read the job's memory.
#[derive(Clone)]
pub struct UniqueId(pub(crate) Invitation);

impl UniqueId {
    /// A fresh random id. It serves for one communicator.
    ///
    /// Ranks on other hosts find the job through this process, which listens on a TCP port until
    /// they have all joined, and must live until then. Any process can make it, a rank or not.
    pub fn new() -> Result<Self> {
        Self::with_settings(&Settings::from_env()?)
    }

    /// The id of the job whose rank 0 listens at `address`, such as `node1:29600`. Each rank can
    /// make it for itself.
    ///
    /// Its secret is `UNISONO_SECRET`. Without that, anyone who can reach the port can join.
    pub fn at(address: &str) -> Result<Self> {
        Invitation::at(address, Settings::from_env()?.secret()).map(Self)
    }

    /// The id as bytes, to send to other processes. They are as many as NCCL's id has.
    pub fn to_bytes(&self) -> [u8; 128] {
        self.0.to_bytes()
    }

    /// The id that [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Invitation::from_bytes(bytes).map(Self)
    }

    #[doc(hidden)]
    pub fn with_settings(settings: &Settings) -> Result<Self> {
        Invitation::new(&settings.network).map(Self)
    }

    #[doc(hidden)]
    pub fn local() -> Result<Self> {
        Invitation::local().map(Self)
    }

    #[doc(hidden)]
    pub fn named(job: &str, secret: Option<&str>) -> Self {
        Self(Invitation::named(job, secret))
    }

    #[doc(hidden)]
    pub fn meeting_at(&self, address: &str) -> Result<Self> {
        self.0.meeting_at(address).map(Self)
    }

    #[doc(hidden)]
    pub fn derive(&self, purpose: &str) -> Self {
        Self(self.0.derive(purpose))
    }
}

impl PartialEq for UniqueId {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_same(&other.0)
    }
}

impl Eq for UniqueId {}

/// Hexadecimal, secret included.
impl fmt::Display for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.to_bytes()))
    }
}

impl FromStr for UniqueId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = hex::decode(text.trim()).map_err(|cause| {
            Error::invalid_argument(format!(
                "invalid unique id: expected 256 hexadecimal digits ({cause})"
            ))
        })?;
        Self::from_bytes(&bytes)
    }
}

/// Leaves the secret out.
impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UniqueId").field(&self.0.name()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_survives_text_and_hides_its_secret_from_debug() {
        let id = UniqueId::local().unwrap();
        assert_eq!(format!(" {id}\r\n").parse::<UniqueId>().unwrap(), id);
        assert!(!format!("{id:?}").contains(&id.to_string()[16..24]));
    }
}
