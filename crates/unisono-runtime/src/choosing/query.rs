//! Describes a call that is only asked about.

use unisono_schedule::check_call;
use unisono_types::{Collective, DataType, Error, Op, Operator, Rank, Result};

/// A call to be explained. Unless it says otherwise, its root is 0 and a reduction is a sum.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Query {
    pub(super) collective: Collective,
    pub(super) data_type: DataType,
    pub(super) bytes: Option<usize>,
    pub(super) operator: Option<Operator>,
    pub(super) root: Rank,
}

impl Query {
    /// A call whose larger buffer has so many `bytes`.
    pub fn new(collective: Collective, data_type: DataType, bytes: usize) -> Self {
        Self { bytes: Some(bytes), ..Self::variable(collective, data_type) }
    }

    /// A call with a count for each rank, such as `all_to_all_v`.
    pub fn variable(collective: Collective, data_type: DataType) -> Self {
        Self { collective, data_type, bytes: None, operator: None, root: 0 }
    }

    /// The operator of a reduction.
    pub fn op(self, op: Op) -> Self {
        self.operator(Some(op.operator()))
    }

    /// The root of a collective that has one.
    pub fn root(self, root: usize) -> Self {
        Self { root, ..self }
    }

    #[doc(hidden)]
    pub fn operator(self, operator: Option<Operator>) -> Self {
        Self { operator, ..self }
    }

    /// Refuses a call that so many `ranks` could not make, or that leaves nothing to explain.
    pub(super) fn check(&self, ranks: usize) -> Result<()> {
        use Collective::{AllGather, AllToAll, ReduceScatter, SendRecv};
        let Self { collective, data_type, bytes, operator, root } = *self;
        let fault = match operator {
            _ if collective.is_custom() => {
                "a custom collective always uses the schedule that it names".into()
            }
            _ if bytes.is_none() && !matches!(collective, AllGather | AllToAll | ReduceScatter) => {
                format!("{collective} has no variable counts")
            }
            Some(_) if !collective.reduces() => format!("{collective} takes no operator"),
            Some(it) if !it.accepts(data_type) => format!("`{it}` takes integers, not {data_type}"),
            _ => {
                let ranks = if collective == SendRecv { 2 } else { ranks };
                return check_call(collective, ranks, root).map_err(Error::invalid_argument);
            }
        };
        Err(Error::invalid_argument(fault))
    }
}
