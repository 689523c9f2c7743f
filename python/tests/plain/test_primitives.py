from concurrent.futures import ThreadPoolExecutor

import pytest
from ranks import need_cupy, on_ranks

import unisono
from unisono import Communicator, primitives

SHIFT = """
#include <unisono.cuh>
using namespace unisono::primitives;

extern "C" __global__ void shift(RegisteredMemory from, RegisteredMemory to, Semaphores all,
                                 Proxy proxy) {
  const Semaphore peer = all.with(1 - from.rank());
  MemoryChannel(peer, from, to).put(0, 0, from.size());
  __syncthreads();
  if (threadIdx.x != 0) return;
  const PortChannel port(proxy, peer, from, to);
  port.put(from.size(), 0, from.size());
  port.signal() && port.flush() && port.wait();
}
"""


def test_the_package_has_the_device_header_and_all_that_it_includes():
    folder = unisono.include_path()
    lines = (folder / "unisono.cuh").read_text().splitlines()
    parts = [line.split('"')[1] for line in lines if line.startswith("#include")]
    assert "unisono_device/platform.cuh" in parts
    assert all("namespace unisono" in (folder / part).read_text() for part in parts)
    assert (folder / "unisono_primitives.h").is_file()


def test_primitives_say_what_they_lack(monkeypatch):
    monkeypatch.setenv("UNISONO_INTERFACE", "lo")
    (comm,) = Communicator.local(1)
    for make in (primitives.RegisteredMemory, primitives.Semaphores, primitives.SwitchChannel):
        with pytest.raises(unisono.Error, match="without a `device`") as caught:
            make(comm, 16)
        assert caught.value.kind == "unsupported"
        with pytest.raises(unisono.Error, match="is -1, which is negative"):
            make(comm, -1)
    with pytest.raises(unisono.Error, match="not on an NVIDIA GPU"):
        primitives.RegisteredMemory.of(comm, bytearray(16))
    comm.close()
    with pytest.raises(unisono.Error, match="closed"):
        primitives.Proxy(comm)


def test_a_cupy_kernel_uses_both_channels_on_the_gpu():
    cupy = need_cupy()

    def run(comm, kernel):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            own = cupy.arange(1000, dtype="i4") + comm.rank
            stream.synchronize()
            source = primitives.RegisteredMemory.of(comm, own)
            target = primitives.RegisteredMemory(comm, 2 * source.size)
            parameters = (source, target, primitives.Semaphores(comm), primitives.Proxy(comm))
            comm.barrier()
            kernel((1,), (128,), tuple(it.argument for it in parameters))
            stream.synchronize()
            comm.barrier()
            return cupy.asarray(target).view("i4").get().tolist()

    def body(_):
        options = ("-std=c++17", f"-I{unisono.include_path()}")
        kernel = cupy.RawKernel(SHIFT, "shift", options=options)
        # Asking loads it, which would block while the other rank's kernel waits.
        assert kernel.num_regs > 0
        ranks = Communicator.local(2, device=0, timeout="20s")
        with ThreadPoolExecutor(2) as threads:
            results = list(threads.map(run, ranks, [kernel] * 2))
        assert results == [2 * list(range(1, 1001)), 2 * list(range(1000))]

    on_ranks(1, body)
