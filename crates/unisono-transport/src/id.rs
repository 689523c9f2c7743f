//! The name and secret of a job.

use std::fmt;
use std::str::FromStr;

use hmac::{Hmac, Mac};
use rustix::rand::GetRandomFlags;
use sha2::Sha256;
use unisono_types::{Error, Result};

const MAGIC: &[u8; 7] = b"UNISONO";
const VERSION: u8 = 1;
const SECRET: std::ops::Range<usize> = 8..40;

/// What ranks need in order to form a communicator. Make one, and hand it to every rank.
///
/// It holds the job's secret: whoever has it can join and read the job's memory.
#[derive(Clone, PartialEq, Eq)]
pub struct UniqueId {
    secret: [u8; 32],
}

impl UniqueId {
    /// A fresh random id. It serves for one communicator.
    pub fn new() -> Result<Self> {
        Ok(Self { secret: random_bytes()? })
    }

    /// The id as bytes, to send to other processes. They are as many as NCCL's id has.
    pub fn to_bytes(&self) -> [u8; 128] {
        let mut bytes = [0; 128];
        bytes[..MAGIC.len()].copy_from_slice(MAGIC);
        bytes[MAGIC.len()] = VERSION;
        bytes[SECRET].copy_from_slice(&self.secret);
        bytes
    }

    /// The id that [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let problem = match bytes.strip_prefix(MAGIC) {
            _ if bytes.len() != 128 => format!("it has {} bytes instead of 128", bytes.len()),
            Some([VERSION, ..]) => {
                return Ok(Self { secret: bytes[SECRET].try_into().expect("32 bytes") });
            }
            Some([version, ..]) => {
                format!("it has format {version}, and this library reads {VERSION}")
            }
            _ => "Unisono did not make it".into(),
        };
        Err(Error::invalid_argument(format!("invalid unique id: {problem}")))
    }

    /// Another id, which every holder of this one can work out for itself.
    #[doc(hidden)]
    pub fn derive(&self, purpose: &str) -> Self {
        Self { secret: self.mac(&[b"derive", purpose.as_bytes()]).finalize().into_bytes().into() }
    }

    /// The name that ranks meet under. It is public, and gives nothing of the secret away.
    pub(crate) fn meeting_name(&self) -> String {
        format!("unisono-{}", hex::encode(&self.mac(&[b"name"]).finalize().into_bytes()[..16]))
    }

    pub(crate) fn mac(&self, parts: &[&[u8]]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.secret).expect("any key length works");
        parts.iter().fold(mac, Mac::chain_update)
    }
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    // Requests of up to 256 bytes are never cut short.
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes[..], GetRandomFlags::empty()))
        .map_err(|cause| Error::system("get random bytes", cause))?;
    Ok(bytes)
}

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
        f.debug_tuple("UniqueId").field(&self.meeting_name()).finish()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn an_id_survives_text_and_hides_its_secret_from_debug() {
        let id = UniqueId::new().unwrap();
        assert_eq!(format!(" {id}\r\n").parse::<UniqueId>().unwrap(), id);
        assert!(!format!("{id:?}").contains(&hex::encode(&id.secret[..8])));
    }

    #[test]
    fn foreign_bytes_are_refused_with_the_reason() {
        let mut newer = UniqueId::new().unwrap().to_bytes();
        newer[MAGIC.len()] = 9;
        for (bytes, reason) in
            [(&[0; 128][..], "did not make"), (&[1; 5], "5 bytes"), (&newer, "format 9")]
        {
            let message = UniqueId::from_bytes(bytes).unwrap_err().to_string();
            assert!(message.contains(reason), "{message}");
        }
    }
}
