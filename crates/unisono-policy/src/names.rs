//! The words of a policy, and the tables that they name in its file.

use unisono_types::{Collective, named_enum};

named_enum! {
    /// Which of a file's two sets of rules applies.
    pub enum Mode: "mode" {
        /// One set for every communicator.
        Normal = "normal",
        /// A set for each [`Role`].
        Training = "training",
    }
}

named_enum! {
    /// How often a compressed collective encodes a value.
    pub enum Shots: "compressed algorithm" {
        /// Once.
        One = "oneshot",
        /// Twice.
        Two = "twoshot",
        /// Three times; for all-reduce only.
        Three = "tripleshot",
    }
}

named_enum! {
    /// What a communicator does in a training job.
    #[non_exhaustive]
    pub enum Role: "role" {
        /// Data parallelism.
        Data = "dp",
        /// Tensor parallelism.
        Tensor = "tp",
        /// Pipeline parallelism.
        Pipeline = "pp",
    }
}

named_enum! {
    /// What a call's data is for. With the collective, it selects a rule.
    pub enum Purpose: "purpose" {
        /// Anything, in normal mode.
        Normal = "normal",
        /// Data parallelism.
        Data = "dp",
        /// Tensor parallelism.
        Tensor = "tp",
        /// Activations, on their way to the next stage of a pipeline.
        Forward = "forward",
        /// Gradients, on their way back.
        Backward = "backward",
    }
}

named_enum! {
    /// How data-parallel ranks share their work.
    pub enum Strategy: "data-parallel strategy" {
        /// Each has the whole model, and gradients are all-reduced.
        Ddp = "ddp",
        /// The optimiser is sharded: gradients are reduce-scattered, and weights all-gathered.
        Sdp = "sdp",
        /// The weights are sharded too, and all-gathered for each pass.
        Fsdp = "fsdp",
    }
}

impl Purpose {
    /// The mode in which calls have this purpose.
    pub const fn mode(self) -> Mode {
        if matches!(self, Self::Normal) { Mode::Normal } else { Mode::Training }
    }
}

/// The table of every rule that there can be.
pub(crate) const RULES: [(&str, Purpose, Collective); 13] = [
    ("normal.all_gather", Purpose::Normal, Collective::AllGather),
    ("normal.reduce_scatter", Purpose::Normal, Collective::ReduceScatter),
    ("normal.all_reduce", Purpose::Normal, Collective::AllReduce),
    ("normal.all_to_all", Purpose::Normal, Collective::AllToAll),
    ("normal.sendrecv", Purpose::Normal, Collective::SendRecv),
    ("training.dp.all_gather", Purpose::Data, Collective::AllGather),
    ("training.dp.reduce_scatter", Purpose::Data, Collective::ReduceScatter),
    ("training.dp.all_reduce", Purpose::Data, Collective::AllReduce),
    ("training.tp.all_gather", Purpose::Tensor, Collective::AllGather),
    ("training.tp.reduce_scatter", Purpose::Tensor, Collective::ReduceScatter),
    ("training.tp.all_reduce", Purpose::Tensor, Collective::AllReduce),
    ("training.pp.sendrecv.forward", Purpose::Forward, Collective::SendRecv),
    ("training.pp.sendrecv.backward", Purpose::Backward, Collective::SendRecv),
];

/// The keys of `autotune` that force an algorithm, and what each may force.
pub(crate) const ALGORITHMS: [(&str, Collective, &[Shots]); 3] = [
    ("all_gather_algorithm", Collective::AllGather, &[Shots::One, Shots::Two]),
    ("reduce_scatter_algorithm", Collective::ReduceScatter, &[Shots::One, Shots::Two]),
    ("all_reduce_algorithm", Collective::AllReduce, Shots::ALL),
];

/// The value that leaves a choice to Unisono.
pub(crate) const AUTO: &str = "auto";
