//! What the ranks of a job know and strangers do not.

use hmac::{Hmac, Mac};
use rustix::rand::GetRandomFlags;
use sha2::Sha256;
use unisono_types::{Error, Result};

/// What a secret is known by in public. It gives nothing of the secret away.
pub(crate) type Name = [u8; 16];

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret {
    pub(crate) key: [u8; 32],
    /// It follows from what others may know, so it does not vouch for another user of this host.
    pub(crate) is_guessable: bool,
}

impl Secret {
    pub(crate) fn random() -> Result<Self> {
        Ok(Self { key: random_bytes()?, is_guessable: false })
    }

    /// The same for all who give the same words.
    pub(crate) fn from_words(job: &str, password: Option<&str>) -> Self {
        let blank = Self { key: [0; 32], is_guessable: password.is_none() };
        blank.derive(password.unwrap_or_default()).derive(job)
    }

    /// Another secret, which every holder of this one can work out for itself.
    pub(crate) fn derive(&self, purpose: &str) -> Self {
        let key = self.mac(&[b"derive", purpose.as_bytes()]).finalize().into_bytes().into();
        Self { key, ..*self }
    }

    pub(crate) fn name(&self) -> Name {
        self.mac(&[b"name"]).finalize().into_bytes()[..size_of::<Name>()]
            .try_into()
            .expect("it fits")
    }

    pub(crate) fn mac(&self, parts: &[&[u8]]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.key).expect("any key length works");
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
