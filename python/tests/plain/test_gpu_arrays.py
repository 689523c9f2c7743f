from ranks import need_cupy, on_ranks

import unisono
from unisono import Communicator


class OnlyCudaInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def test_cupy_arrays_by_both_protocols_and_on_a_stream(monkeypatch):
    cupy = need_cupy()
    monkeypatch.setenv("UNISONO_INTERFACE", "lo")
    job = unisono.new_id()

    def body(rank):
        comm = Communicator.join(job, rank, 2, device=0, timeout="60s")
        base = cupy.arange(1 << 20, dtype="f4")
        with cupy.cuda.Stream(non_blocking=True) as stream:
            for wrap in (lambda it: it, OnlyCudaInterface):
                values = base * (rank + 1)
                comm.all_reduce(wrap(values))
                assert (values == 3 * base).all()
            values, incoming = base * (rank + 1), cupy.zeros_like(base)
            comm.on(stream).all_reduce(values, "max", out=incoming)
            assert (incoming == 2 * base).all()
            with comm.on(stream).group() as group:
                group.send(values, 1 - rank)
                group.recv(incoming, 1 - rank)
            assert (incoming == (2 - rank) * base).all()
        comm.barrier()
        comm.check()

    on_ranks(2, body)
