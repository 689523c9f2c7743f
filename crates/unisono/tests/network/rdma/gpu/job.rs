//! Jobs whose ranks are threads, each with a stand-in GPU of its own or none.

use std::ffi::CStr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use unisono::{Communicator, DeviceBuffer, Gpu, Op, Result, Stream, UniqueId};

/// As in `stand_in.h`.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    ByDmaBuf,
    AsPeerMemory,
    NotAtAll,
    OverABlockedBus,
}

impl Reach {
    pub(super) fn impose(self) {
        variable::<AtomicU32>(c"reach").store(self as u32, SeqCst);
    }
}

/// How many bytes kernels read and write in host memory meanwhile.
pub(super) fn host_bytes_during(action: impl FnOnce()) -> usize {
    let counter = variable::<AtomicUsize>(c"host_bytes");
    let before = counter.load(SeqCst);
    action();
    counter.load(SeqCst) - before
}

fn variable<T>(name: &CStr) -> &'static T {
    // SAFETY: the stand-in declares it with that type.
    let found = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).cast::<T>().as_ref() };
    found.expect("the stand-in is preloaded")
}

/// A rank's host, its `UNISONO_RDMA`, and its `UNISONO_RDMA_GPU` if it has a GPU.
pub(super) type Place = (usize, &'static str, Option<&'static str>);

pub(super) struct Rank {
    pub(super) comm: Communicator,
    pub(super) stream: Option<Stream>,
}

pub(super) fn join(places: &[Place]) -> Vec<Result<Rank>> {
    let id = UniqueId::new().unwrap();
    side_by_side(places.iter().enumerate(), |(rank, &(host, ports, access))| {
        let builder = Communicator::builder().set("host_id", host).set("rdma", ports);
        let mut builder = builder.set("interface", "lo").set("island_library", "none");
        let mut stream = None;
        if let Some(access) = access {
            let gpu = Gpu::open(rank)?;
            (builder, stream) = (builder.gpu(&gpu).set("rdma_gpu", access), Some(gpu.stream()?));
        }
        Ok(Rank { comm: builder.set("timeout", "5m").join(&id, rank, places.len())?, stream })
    })
}

/// Its ports have connected, before which they would stage.
pub(super) fn start(places: &[Place]) -> Vec<Rank> {
    let mut ranks: Vec<_> = join(places).into_iter().map(Result::unwrap).collect();
    on_all(&mut ranks, |rank| rank.all_reduce(64));
    ranks
}

pub(super) fn on_all(ranks: &mut [Rank], action: impl Fn(&Rank) -> Result<()> + Sync) {
    side_by_side(ranks, |rank| action(rank)).into_iter().for_each(Result::unwrap);
}

pub(super) fn side_by_side<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    action: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|it| scope.spawn(|| action(it))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// No two ranks, lengths or positions are likely to have the same.
pub(super) fn data(rank: usize, len: usize) -> Vec<u32> {
    (0..len).map(|at| ((at + len) as u32).wrapping_mul(0x9e37_79b9 + 2 * rank as u32)).collect()
}

impl Rank {
    pub(super) fn upload(&self, values: &[u32]) -> Result<DeviceBuffer<u32>> {
        self.stream.as_ref().expect("it has a GPU").upload(values)
    }

    /// On the GPU, if it has a stream. A wrong result is a panic.
    pub(super) fn all_reduce(&self, len: usize) -> Result<()> {
        let mut values = data(self.comm.rank(), len);
        if self.stream.is_some() {
            let mut buffer = self.upload(&values)?;
            self.comm.all_reduce(&mut buffer, Op::Sum)?;
            values = buffer.to_vec()?;
        } else {
            self.comm.all_reduce(&mut values, Op::Sum)?;
        }
        for rank in 0..self.comm.ranks() {
            values
                .iter_mut()
                .zip(data(rank, len))
                .for_each(|(it, part)| *it = it.wrapping_sub(part));
        }
        assert_eq!(values.iter().position(|&rest| rest != 0), None, "a wrong sum");
        Ok(())
    }

    pub(super) fn send(&self, len: usize, to: usize) -> Result<()> {
        let buffer = self.upload(&data(self.comm.rank(), len))?;
        self.comm.send(&buffer, to)?;
        buffer.stream().synchronize()
    }

    pub(super) fn recv(&self, len: usize, from: usize) -> Result<()> {
        let mut buffer = self.upload(&vec![0; len])?;
        self.comm.recv(&mut buffer, from)?;
        assert!(buffer.to_vec()? == data(from, len), "a wrong message");
        Ok(())
    }
}
