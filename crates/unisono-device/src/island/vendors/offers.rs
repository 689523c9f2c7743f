//! The calls that an island's library performs.

use unisono_types::{Collective, DataType, Operator};

#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub collective: Collective,
    pub data_type: DataType,
    pub operator: Operator,
}

/// For each collective and type, one bit for each operator.
pub(super) struct Offers(Vec<u16>);

impl Offers {
    pub(super) fn new(offers: impl Fn(Offer) -> bool) -> Self {
        let operators = |collective: Collective, data_type| {
            let offered = Operator::ALL.iter().filter(|&&operator| {
                let is_plain = (data_type, operator) == (DataType::U8, Operator::Sum);
                (collective.reduces() || is_plain)
                    && offers(Offer { collective, data_type, operator })
            });
            offered.map(|&operator| 1 << operator as u16).sum()
        };
        let by_type = |&collective| DataType::ALL.iter().map(move |&ty| operators(collective, ty));
        Self(Collective::ALL.iter().flat_map(by_type).collect())
    }

    pub(super) fn has(&self, Offer { collective, data_type, operator }: Offer) -> bool {
        self.0[collective as usize * DataType::ALL.len() + data_type as usize] >> operator as u16
            & 1
            != 0
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|operators| operators.to_le_bytes()).collect()
    }

    /// Keeps what another member offers too, whose library or device may be older.
    pub(super) fn narrow(&mut self, theirs: &[u8]) -> Option<()> {
        let theirs = (theirs.len() == 2 * self.0.len()).then_some(theirs.as_chunks().0)?;
        self.0.iter_mut().zip(theirs).for_each(|(ours, &bits)| *ours &= u16::from_le_bytes(bits));
        Some(())
    }
}
