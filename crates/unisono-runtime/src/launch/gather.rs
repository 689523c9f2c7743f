//! Joining through an all-gather that the caller already has.

use crate::UniqueId;
use bytemuck::{Pod, Zeroable};
use unisono_device::Device;
use unisono_types::{Error, ErrorKind, Rank, Result};

use super::with_secret;
use crate::membership::check_rank;
use crate::{Communicator, Settings};

/// What one rank tells all the others.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    rank: u32,
    ranks: u32,
    /// 0, or one more than the position of the error's kind.
    failure: u8,
    length: u8,
    /// The error's message, or rank 0's id.
    payload: [u8; 246],
}

impl Record {
    fn new(rank: Rank, ranks: usize, outcome: &Result<Option<UniqueId>>) -> Self {
        let (failure, bytes) = match outcome {
            Ok(id) => (0, id.iter().flat_map(UniqueId::to_bytes).collect()),
            Err(error) => (error.kind() as u8 + 1, error.to_string().into_bytes()),
        };
        let mut record = Self { rank: rank as u32, ranks: ranks as u32, failure, ..Self::zeroed() };
        let length = bytes.len().min(record.payload.len());
        record.payload[..length].copy_from_slice(&bytes[..length]);
        Self { length: length as u8, ..record }
    }

    fn payload(&self) -> &[u8] {
        self.payload.get(..self.length.into()).unwrap_or_default()
    }

    fn check(&self, rank: Rank, ranks: usize) -> Result<()> {
        let (kind, message) = if (self.rank as usize, self.ranks as usize) != (rank, ranks) {
            let found = match self.ranks {
                0 => "nothing".into(),
                _ => format!("the bytes of rank {} of {}", self.rank, self.ranks),
            };
            let message =
                format!("the all-gather put {found} where rank {rank} of {ranks} belongs");
            (ErrorKind::Mismatch, message)
        } else if let Some(position) = self.failure.checked_sub(1) {
            let kind = ErrorKind::ALL.get(usize::from(position)).unwrap_or(&ErrorKind::System);
            (*kind, format!("rank {rank} cannot join: {}", String::from_utf8_lossy(self.payload())))
        } else {
            return Ok(());
        };
        Err(Error::new(kind, message).blaming(rank))
    }
}

impl Communicator {
    /// Joins the ranks that `all_gather` connects. It is called once, also if the settings are
    /// wrong or no id can be made, so that the others learn of that instead of waiting.
    pub fn from_all_gather(
        rank: Rank,
        ranks: usize,
        all_gather: impl FnOnce(&[u8], &mut [u8]) -> Result<()>,
        settings: Result<Settings>,
        gpu: Option<Device>,
    ) -> Result<Self> {
        check_rank(rank, ranks)?;
        let made = settings.as_ref().map_err(Error::clone).and_then(|settings| match rank {
            0 if ranks == 1 => UniqueId::local().map(Some),
            0 => UniqueId::with_settings(settings).map(Some),
            _ => Ok(None),
        });
        let mut records = vec![Record::zeroed(); ranks];
        let gathered = all_gather(
            bytemuck::bytes_of(&Record::new(rank, ranks, &made)),
            bytemuck::cast_slice_mut(&mut records),
        );
        let made = made?;
        gathered?;
        records.iter().enumerate().try_for_each(|(rank, record)| record.check(rank, ranks))?;
        let id = made.map_or_else(|| UniqueId::from_bytes(records[0].payload()), Ok)?;
        let settings = settings?;
        Self::join(&with_secret(id, settings.secret()), rank, ranks, settings, gpu)
    }
}
