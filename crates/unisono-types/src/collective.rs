use crate::named_enum;

named_enum! {
    /// A pattern of communication.
    #[non_exhaustive]
    pub enum Collective: "collective" {
        /// One rank's data goes to one other rank.
        SendRecv = "send-recv",
        /// The root's data goes to every rank.
        Broadcast = "broadcast",
        /// The root gets every rank's data, in rank order.
        Gather = "gather",
        /// Each rank gets its segment of the root's data.
        Scatter = "scatter",
        /// The root gets the reduction of every rank's data.
        Reduce = "reduce",
        /// Every rank gets the reduction of every rank's data.
        AllReduce = "all-reduce",
        /// Every rank gets every rank's data, in rank order.
        AllGather = "all-gather",
        /// Each rank gets its segment of the reduction.
        ReduceScatter = "reduce-scatter",
        /// Each rank gets its segment of every rank's data.
        AllToAll = "all-to-all",
    } unlisted {
        /// Data moves as a user's schedule defines.
        Custom = "custom",
        /// Data moves and is reduced as a user's schedule defines.
        CustomReduce = "custom-reduce",
    }
}

impl Collective {
    /// Those whose result a user defines. They are not in [`Self::ALL`].
    pub(crate) const CUSTOM: &'static [Self] = &[Self::Custom, Self::CustomReduce];

    /// Whether a user defines its result.
    pub const fn is_custom(self) -> bool {
        matches!(self, Self::Custom | Self::CustomReduce)
    }

    /// Whether it combines elements with an operator.
    pub const fn reduces(self) -> bool {
        matches!(self, Self::Reduce | Self::AllReduce | Self::ReduceScatter | Self::CustomReduce)
    }

    /// Whether one rank plays a special part.
    pub const fn has_root(self) -> bool {
        matches!(self, Self::Broadcast | Self::Gather | Self::Scatter | Self::Reduce)
    }

    /// How many segments the larger buffer has, unless a user defines that.
    #[doc(hidden)]
    pub const fn segments(self, ranks: usize) -> usize {
        use Collective::{AllGather, AllToAll, Gather, ReduceScatter, Scatter};
        if matches!(self, AllGather | AllToAll | Gather | ReduceScatter | Scatter) {
            ranks
        } else {
            1
        }
    }
}

named_enum! {
    /// How a call says how much data there is.
    pub enum Counts: "kind of counts" {
        /// One count for every segment.
        Uniform = "uniform",
        /// A count for each segment.
        Variable = "variable",
        /// No data at all: an all-reduce of nothing is a barrier.
        Barrier = "barrier",
    }
}
