"""Arrays on a stand-in for AMD's runtime."""

import ctypes

import pytest
import stand_ins
from ranks import need, on_ranks

import unisono
from unisono import Communicator, Error

np = need("numpy")
CUDA, ROCM, ON_DEVICE = 2, 10, 0


class Array:
    """Four floats on a device. Its DLPack is NumPy's, with the device's address and type."""

    def __init__(self, runtime, value, device_type=ROCM):
        self.address, self.device_type, self.streams = ctypes.c_void_p(), device_type, []
        size = ctypes.c_size_t(16)
        assert not runtime.hipMalloc(ctypes.byref(self.address), size)
        runtime.standin_resolve.restype = ctypes.POINTER(ctypes.c_float)
        self.values = np.ctypeslib.as_array(
            runtime.standin_resolve(ON_DEVICE, self.address, size), [4]
        )
        self.values[:] = value

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, stream):
        self.streams.append(stream)
        capsule, pointer_of = self.values.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.restype = ctypes.POINTER(ctypes.c_uint64)
        tensor = pointer_of(ctypes.py_object(capsule), b"dltensor")
        tensor[0], tensor[1] = self.address.value, self.device_type
        return capsule


def test_rocm_arrays_need_a_communicator_for_hip(monkeypatch):
    path = stand_ins.settings_of("hip")["UNISONO_RUNTIME_PATH"]
    monkeypatch.setenv("UNISONO_INTERFACE", "lo")
    job = unisono.new_id()

    def body(rank):
        runtime = ctypes.CDLL(path)
        settings = {"accelerator": "hip:0", "runtime_path": path} if rank else {}
        comm = Communicator.join(job, rank, 2, timeout="30s", **settings).split(0)
        if rank == 0:
            with pytest.raises(Error, match=r"on a ROCm device.*one of: hip"):
                comm.all_reduce(Array(runtime, 0))
            comm.all_reduce(values := np.full(4, 1, "f4"))
            comm.broadcast(values, 1)
            return values.tolist()
        with pytest.raises(Error, match="on a CUDA device"):
            comm.all_reduce(Array(runtime, 0, CUDA))
        comm.all_reduce(array := Array(runtime, 2))
        runtime.standin_stream_create.restype = ctypes.c_void_p
        stream = runtime.standin_stream_create()
        comm.on(stream).broadcast(array, 1)
        assert not runtime.standin_synchronize(ctypes.c_void_p(stream))
        assert array.streams == [0, stream]
        return array.values.tolist()

    assert on_ranks(2, body) == [[3] * 4] * 2
