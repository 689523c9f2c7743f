//! Where each rank's segment lies in a buffer with variable counts.

use unisono_schedule::Segment;
use unisono_types::Result;

use super::Region;
use super::context::Context;

/// Where each rank's segment lies in a buffer, in elements.
///
/// Plain counts (`&[usize]`, `&Vec<usize>` or `&[usize; N]`, one for each rank) convert into
/// the layout whose segments fill the buffer back to back, in rank order.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    counts: &'a [usize],
    offsets: Option<&'a [usize]>,
}

impl<'a> Layout<'a> {
    /// Rank `r`'s segment is the `counts[r]` elements from `offsets[r]`.
    ///
    /// Segments may come in any order and leave gaps, which a call does not touch. Those of a
    /// buffer that is written may not overlap.
    pub fn with_offsets(counts: &'a [usize], offsets: &'a [usize]) -> Self {
        Self { counts, offsets: Some(offsets) }
    }
}

impl<'a, Counts: AsRef<[usize]> + ?Sized> From<&'a Counts> for Layout<'a> {
    fn from(counts: &'a Counts) -> Self {
        Self { counts: counts.as_ref(), offsets: None }
    }
}

impl Context {
    /// The segments, in items, that the argument `name` describes in the argument `buffer`.
    pub(super) fn segments(
        self,
        (name, layout): (&str, Layout<'_>),
        (buffer, region): (&str, &Region),
    ) -> Result<Vec<Segment>> {
        let (length, ranks) = (self.length(buffer, region)?, self.ranks);
        for (what, list) in [("counts", Some(layout.counts)), ("offsets", layout.offsets)] {
            if let Some(found) = list.map(<[_]>::len).filter(|&found| found != ranks) {
                return Err(self.invalid(format_args!(
                    "`{name}` has {found} {what}, but the number of ranks is {ranks}"
                )));
            }
        }
        let total: u128 = layout.counts.iter().map(|&count| count as u128).sum();
        if layout.offsets.is_none() && total != length as u128 {
            return Err(self.invalid(format_args!(
                "the counts of `{name}` add up to {total}, but `{buffer}` has {length} elements"
            )));
        }

        let mut end = 0;
        let place = |(rank, &len): (usize, &usize)| {
            // An empty segment lies nowhere, so its offset must not reach the executors.
            let start = layout.offsets.filter(|_| len > 0).map_or(end, |offsets| offsets[rank]);
            end = start.checked_add(len).filter(|&end| end <= length).ok_or_else(|| {
                self.invalid(format_args!(
                    "`{name}` gives rank {rank} {len} elements from offset {start}, but \
                     `{buffer}` has {length}"
                ))
            })?;
            Ok(Segment { start, len })
        };
        layout.counts.iter().enumerate().map(place).collect()
    }

    /// Checks that no element is in two of the segments of the layout `name`.
    pub(super) fn disjoint(self, name: &str, segments: &[Segment]) -> Result<()> {
        let apart = |first: &Segment, second: &Segment| first.start + first.len <= second.start;
        if segments.is_sorted_by(apart) {
            return Ok(());
        }
        let mut used: Vec<_> = segments.iter().zip(0..).filter(|(s, _)| s.len > 0).collect();
        used.sort_by_key(|(segment, _)| segment.start);
        match used.windows(2).find(|pair| !apart(pair[0].0, pair[1].0)) {
            Some(&[(_, first), (Segment { start, .. }, second)]) => {
                Err(self.invalid(format_args!(
                    "in `{name}`, the segments of ranks {first} and {second} overlap at offset \
                     {start}, but the buffer is written"
                )))
            }
            _ => Ok(()),
        }
    }
}
