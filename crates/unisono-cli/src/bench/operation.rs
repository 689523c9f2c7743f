//! The collectives and operators that can be measured.

use clap::ValueEnum;
use unisono::{Collective, DataType};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Operation {
    #[value(aliases = ["allreduce", "all_reduce"])]
    AllReduce,
    #[value(aliases = ["allgather", "all_gather"])]
    AllGather,
    #[value(aliases = ["reducescatter", "reduce_scatter"])]
    ReduceScatter,
    Broadcast,
    Reduce,
    Gather,
    Scatter,
    #[value(aliases = ["alltoall", "all_to_all"])]
    AllToAll,
    #[value(aliases = ["alltoallv", "all_to_all_v"])]
    AllToAllV,
    #[value(aliases = ["sendrecv", "send_recv"])]
    SendRecv,
}

impl Operation {
    pub(super) fn pattern(self) -> Collective {
        match self {
            Self::AllReduce => Collective::AllReduce,
            Self::AllGather => Collective::AllGather,
            Self::ReduceScatter => Collective::ReduceScatter,
            Self::Broadcast => Collective::Broadcast,
            Self::Reduce => Collective::Reduce,
            Self::Gather => Collective::Gather,
            Self::Scatter => Collective::Scatter,
            Self::AllToAll | Self::AllToAllV => Collective::AllToAll,
            Self::SendRecv => Collective::SendRecv,
        }
    }

    pub(super) fn reduces(self) -> bool {
        matches!(self, Self::AllReduce | Self::ReduceScatter | Self::Reduce)
    }

    pub(super) fn has_root(self) -> bool {
        matches!(self, Self::Broadcast | Self::Reduce | Self::Gather | Self::Scatter)
    }

    /// Into how many equal parts the larger buffer must divide.
    pub(super) fn segments(self, ranks: usize) -> usize {
        use Operation::*;
        match self {
            AllGather | ReduceScatter | Gather | Scatter | AllToAll => ranks,
            AllReduce | Broadcast | Reduce | AllToAllV | SendRecv => 1,
        }
    }

    /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
    pub(super) fn bus_factor(self, ranks: usize) -> f64 {
        use Operation::*;
        let remote_share = (ranks - 1) as f64 / ranks as f64;
        match self {
            AllReduce => 2.0 * remote_share,
            AllGather | ReduceScatter | Gather | Scatter | AllToAll | AllToAllV => remote_share,
            Broadcast | Reduce | SendRecv => 1.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Reduction {
    Sum,
    Prod,
    Max,
    Min,
    Avg,
    #[value(name = "mulsum", aliases = ["premulsum", "pre-mul-sum"])]
    MulSum,
    And,
    Or,
    Xor,
}

impl Reduction {
    pub(super) fn accepts(self, data_type: DataType) -> bool {
        !(matches!(self, Self::And | Self::Or | Self::Xor) && data_type.is_float())
    }
}
