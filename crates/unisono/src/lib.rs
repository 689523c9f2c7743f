//! Collective communication for CPUs and GPUs.
//!
//! A job is a set of *ranks*, which are processes or threads. Each holds a [`Communicator`], and
//! all make the same collective calls in the same order. The count and the element type of a
//! call come from its buffers.
//!
//! ```
//! use unisono::{Communicator, Op};
//!
//! fn step(comm: Communicator) -> unisono::Result<()> {
//!     let (rank, ranks) = (comm.rank(), comm.ranks());
//!
//!     let mut gradients = vec![rank as f32; 1000];
//!     comm.all_reduce(&mut gradients, Op::Avg)?;
//!     assert_eq!(gradients[0], 1.5);
//!
//!     let (shard, mut whole) = ([rank], vec![0; ranks]);
//!     comm.all_gather(&shard, &mut whole)?;
//!     assert_eq!(whole, [0, 1, 2, 3]);
//!
//!     let (next, previous) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
//!     let (outgoing, mut incoming) = ([rank], [0]);
//!     comm.group(|g| {
//!         g.send(&outgoing, next);
//!         g.recv(&mut incoming, previous);
//!     })?;
//!     assert_eq!(incoming, [previous]);
//!     Ok(())
//! }
//!
//! // Four ranks as threads. Under `unisono run`, each process calls `Communicator::from_env()`.
//! let threads: Vec<_> =
//!     Communicator::local(4)?.into_iter().map(|comm| std::thread::spawn(|| step(comm))).collect();
//! for thread in threads {
//!     thread.join().unwrap()?;
//! }
//! # Ok::<(), unisono::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | choose a GPU, a timeout or an algorithm | [`CommunicatorBuilder`] |
//! | go on after a rank is lost | [`Communicator::shrink`], [`Communicator::grow`] |
//! | issue several calls together | [`Communicator::group`] |
//! | drive several ranks from one thread | [`group`] |
//! | compute while a call is under way | [`Communicator::start`], [`Communicator::scope`] |
//! | skip the copy through staging memory | [`Communicator::allocate`] |
//! | compress | [`Communicator::compressed`], [`Communicator::set_role`], [`codec`] |
//! | see or change how a call is carried out | [`Communicator::explain`], [`tuning`] |
//! | write an algorithm or a collective, or run one from a file | [`schedule`] |
//! | find the best schedule for a topology | [`synth`] |
//! | build a collective from puts and signals, also in your own kernels | [`primitives`] |
//! | communicate on a GPU, also in a graph | [`Gpu`], [`Stream`], [`DeviceBuffer`] |
//!
//! # Numbers
//!
//! All ranks get the same bits. On one host a reduction is by default the left fold in rank order,
//! in `f32` (`f64` for `f64`) with one final rounding. Across hosts, each host's result is rounded
//! first. Its bits do not depend on the device, nor, on up to 8 hosts, on the size of the message.
//! Min and max propagate NaN. Integers wrap.
//!
//! # Errors
//!
//! A wrong argument gives [`ErrorKind::InvalidArgument`] before anything is sent, and the
//! communicator stays usable. No call hangs: ranks that make different calls, stay away past the
//! timeout or exit cause an [`Error`] that names the rank. After that, the contents of the call's
//! output are unspecified, and every later call on that communicator fails at once. It can
//! still be shrunk to the ranks that are left.
//!
//! # Stability
//!
//! What these pages show is kept from one release to the next. Items that they hide, the
//! `unisono-*` crates behind this one, and the wording of messages may change.

/// A documentation example that three ranks run, each with its `comm` and `rank`.
macro_rules! on_three_ranks {
    ($code:literal) => {
        concat!(
            "```\n# use unisono::*;\n",
            "# fn example(comm: Communicator, rank: usize) -> Result<()> {\n",
            "// On each of three ranks:",
            $code,
            "# Ok(()) }\n",
            "# std::thread::scope(|threads| {\n",
            "#     for (rank, comm) in Communicator::local(3).unwrap().into_iter().enumerate() {\n",
            "#         threads.spawn(move || example(comm, rank).unwrap());\n",
            "#     }\n# });\n```",
        )
    };
}

/// The pages that have Rust in them, whose blocks run as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/codec-plugins.md")]
    struct CodecPlugins;
    #[doc = include_str!("../../../docs/failures.md")]
    struct Failures;
    #[doc = include_str!("../../../docs/hosts.md")]
    struct Hosts;
    #[doc = include_str!("../../../docs/primitives.md")]
    struct Primitives;
    #[doc = include_str!("../../../docs/rust.md")]
    struct Rust;
    #[doc = include_str!("../../../docs/schedules.md")]
    struct Schedules;
}

mod accelerator;
mod buffer;
mod builder;
mod calls;
pub mod codec;
mod communicator;
mod compression;
mod gpu;
mod group;
mod launch;
mod pending;
pub mod primitives;
mod report;
pub mod schedule;
mod scope;
mod shared_buffer;
pub mod synth;
pub mod tuning;

pub use bytemuck::Pod;
#[doc(inline)]
pub use unisono_runtime::{Launch, Layout, Role, UniqueId};
#[doc(inline)]
pub use unisono_types::{
    Collective, DataType, Element, Error, ErrorKind, F8E4M3, F8E5M2, Op, Result, Scalar,
};
pub use unisono_types::{bf16, f16};

pub use accelerator::AcceleratorSlice;
pub use buffer::{Buffer, BufferMut};
pub use builder::CommunicatorBuilder;
pub use communicator::{AbortHandle, Communicator};
pub use gpu::{DeviceBuffer, DeviceSlice, DeviceSliceMut, Gpu, Graph, Stream};
pub use group::{Group, Groups, group};
pub use pending::{Pending, PendingError};
pub use report::{Report, system_report};
pub use scope::{Scope, ScopedPending};
pub use shared_buffer::SharedBuffer;
