//! Making communicators with a GPU or with settings of their own.

use std::fmt::{self, Display};
use std::time::Duration;

use unisono_device::Device;
use unisono_runtime::{Settings, UniqueId};
use unisono_types::{Error, Result};

use crate::{Communicator, Gpu};

/// Makes a [`Communicator`]. Settings start from the `UNISONO_*` environment variables, and a
/// wrong one is reported by the method that finishes the builder.
///
/// ```
/// use std::time::Duration;
///
/// let ranks = unisono::Communicator::builder()
///     .timeout(Duration::from_secs(30))
///     .set("algorithm", "ring")
///     .local(4)?;
/// assert_eq!(ranks.len(), 4);
/// # Ok::<(), unisono::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a builder does nothing until it is finished"]
pub struct CommunicatorBuilder {
    pub(crate) settings: Result<Settings>,
    pub(crate) gpu: Option<Device>,
}

impl CommunicatorBuilder {
    pub(crate) fn new() -> Self {
        Self { settings: Settings::from_env(), gpu: None }
    }

    /// Lets the communicator take buffers on `gpu`, besides those on the host.
    pub fn gpu(self, gpu: &Gpu) -> Self {
        Self { gpu: Some(gpu.device().clone()), ..self }
    }

    /// How long joining or a call may wait for another rank.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set("timeout", format_args!("{}s {}ns", timeout.as_secs(), timeout.subsec_nanos()))
    }

    /// Overrides the environment variable that is `name` in capitals after `UNISONO_`.
    ///
    /// | Name | Values | Meaning |
    /// |---|---|---|
    /// | `timeout` | such as `30s` or `10m` | See [`timeout`](Self::timeout). |
    /// | `liveness_timeout` | such as `30s` | How long a rank's process may fail to answer before it counts as lost. |
    /// | `algorithm` | `auto`, `one-phase`, `two-phase`, `ring`, `tree`, `halving-doubling`, `recursive-doubling`, `hierarchical`, `hierarchical-small`, `hierarchical-doubling` | Collectives that it lacks keep the automatic choice. |
    /// | `protocol` | `auto`, `packets`, `bulk`, `direct`, `port`, `switch` | How data and its flags travel. |
    /// | `schedules` | `none`, or a folder or a file | [Schedules](Self::schedule) for the calls that they suit. |
    /// | `synthesis` | `off`, `auto`, or a topology file | Schedules that are made for the job, where they are predicted to win. |
    /// | `reduction` | `auto`, `ordered` | `ordered` makes any other order than that of the ranks an error. |
    /// | `single_copy` | `auto`, `off` | With `off`, ranks never read each other's heap. |
    /// | `simd` | `auto`, `avx512`, `avx2`, `portable` | The instructions that reduce and compress on the host. |
    /// | `gpu_path` | `auto`, `direct`, `staged`, `host` | How GPU data reaches a peer. |
    /// | `gpu_blocks` | a number | The most thread blocks that a call may occupy. |
    /// | `gpu_specialise` | `auto`, `off` | With `off`, no kernel is compiled for a call that repeats. |
    /// | `interface` | `auto`, or such as `eth0,ib` or `^docker` | The network interfaces on which to listen. |
    /// | `ports` | `auto`, or such as `5000-5015` | The TCP ports, of which each process takes one. |
    /// | `tcp_streams` | `auto`, 1 to 16 | The connections to each rank of another host, on each link. |
    /// | `link_speeds` | `auto`, or such as `eth0=1G` | NICs' speeds, where the system's are absent or wrong. |
    /// | `rdma` | `auto`, `off`, or such as `mlx5` | The RDMA ports to use. |
    /// | `config` | `none`, or a file | The policy that says what is compressed. |
    /// | `role` | `auto`, `dp`, `tp`, `pp`, `none` | Which of its rules for training apply. |
    /// | `tuning` | `auto`, `measure`, `off`, or a file | What measurements choose by. |
    /// | `rdma_gpu` | `off`, `prefer`, `require` | Whether NICs read and write GPU memory. |
    /// | `rdma_gid`, `rdma_traffic_class` | a number | The index of each port's address, and the class of RoCE packets. |
    /// | `net_plugin` | a file or a name | A network plugin that was written for NCCL. |
    /// | `island` | a name | Ranks that differ in it are in different islands. |
    /// | `island_library` | `auto`, `none`, `nccl`, `rccl`, `mpi` and others | What runs the rank's island. |
    /// | `nccl_path` and so on, `runtime_path` | a file or folder | Where a library, or the accelerator's runtime, is. |
    /// | `accelerator` | `none`, or such as `hip:0` | Another vendor's device, for [`AcceleratorSlice`](crate::AcceleratorSlice). |
    /// | `host_id` | any text | Ranks that differ in it never share memory. |
    /// | `secret` | any text | The job's secret, where a launcher gives only an address. |
    /// | `trace` | a path | Where to write a timeline that Perfetto opens. |
    pub fn set(self, name: &str, value: impl Display) -> Self {
        let settings = self.settings.and_then(|mut settings| {
            settings.set(name, &value.to_string())?;
            Ok(settings)
        });
        Self { settings, ..self }
    }

    /// Finishes as [`Communicator::from_env`].
    #[allow(clippy::wrong_self_convention, reason = "it is named after the constructor")]
    pub fn from_env(self) -> Result<Communicator> {
        let inner = unisono_runtime::Communicator::from_env(self.settings?, self.gpu)?;
        Ok(Communicator { inner })
    }

    /// Finishes as [`Communicator::join`].
    pub fn join(self, id: &UniqueId, rank: usize, ranks: usize) -> Result<Communicator> {
        let inner = unisono_runtime::Communicator::join(id, rank, ranks, self.settings?, self.gpu)?;
        Ok(Communicator { inner })
    }

    /// Finishes as [`Communicator::local`]. If a [`gpu`](Self::gpu) is set, all ranks share it.
    pub fn local(self, ranks: usize) -> Result<Vec<Communicator>> {
        unisono_runtime::Communicator::local_alike(self.settings?, ranks, self.gpu).map(wrap_all)
    }

    /// Makes a whole job in this process, with one rank for each of `gpus`, which may repeat.
    pub fn local_on(self, gpus: &[Gpu]) -> Result<Vec<Communicator>> {
        if gpus.is_empty() {
            return Err(Error::invalid_argument("`gpus` is empty, but a job needs a rank"));
        }
        let devices = gpus.iter().map(|gpu| Some(gpu.device().clone()));
        unisono_runtime::Communicator::local(self.settings?, devices.collect()).map(wrap_all)
    }
}

fn wrap_all(ranks: Vec<unisono_runtime::Communicator>) -> Vec<Communicator> {
    ranks.into_iter().map(|inner| Communicator { inner }).collect()
}

impl fmt::Debug for CommunicatorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommunicatorBuilder").finish_non_exhaustive()
    }
}
