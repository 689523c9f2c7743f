//! What a kernel reports when it cannot do a job.

use unisono_types::Error;

use super::Coders;

/// A frame that could not be read, or a codec that has broken its promises. What the job and later
/// ones were to write is then undefined.
#[derive(Debug)]
pub struct Damage {
    /// The [`Job::tag`](super::Job::tag) of the first job that went wrong.
    pub tag: u16,
    /// Which of its inputs is at fault, if one is.
    pub input: Option<usize>,
    /// What is wrong.
    pub error: Error,
}

impl Damage {
    /// Reads the word that `Workshop::report` in `job.cuh` writes, which is 0 while all is well.
    pub fn from_report(word: u64, coders: &Coders) -> Option<Self> {
        let field = |first: u32, bits: u32| (word >> first & ((1 << bits) - 1)) as usize;
        let (fault, coder, input, block) = (field(0, 4), field(4, 8), field(12, 12), field(40, 24));
        let format = coders.format(coder);
        let broken = |promise| {
            let name = &format.configured.name;
            (None, Error::invalid_argument(format!("on a GPU, the codec {name} {promise}")))
        };
        let damaged = |problem| (Some(input), format.damaged(problem));
        let (input, error) = match fault {
            0 => return None,
            1 => damaged("it claims an impossible length or number of blocks".into()),
            2 => damaged(format!("block {block} lies outside it")),
            3 => damaged(format!("block {block} fails its check")),
            4 => damaged("its directory does not add up".into()),
            5 => damaged(format!("the codec refuses block {block}")),
            6 => broken("wrote a length that it had not promised"),
            _ => broken("refuses what it has encoded"),
        };
        Some(Self { tag: field(24, 16) as u16, input, error })
    }
}
