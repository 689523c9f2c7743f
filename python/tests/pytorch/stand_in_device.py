"""Gives PyTorch a vendor's device type and module, on that vendor's stand-in runtime."""

import ctypes
import functools
import os
import subprocess
import sys
import types
from pathlib import Path

import stand_ins
from ranks import need

torch = need("torch")
SOURCE = Path(__file__).with_suffix(".cc")


@functools.cache
def extension():
    home, built = Path(torch.__file__).parent, stand_ins.BUILT / "device.so"
    if stand_ins.is_stale(built, [SOURCE, home / "version.py"]):
        built.parent.mkdir(parents=True, exist_ok=True)
        headers = [home / "include", stand_ins.ROOT / "crates/unisono-stand-ins/c/core"]
        command = ["c++", "-std=c++20", "-shared", "-fPIC", SOURCE, "-o", built]
        command += [f"-isystem{it}" for it in headers]
        subprocess.check_call([*command, f"-L{home}/lib", "-ltorch_cpu", "-lc10"])
    return built


def install(name, index):
    """Does what importing `torch_<name>` would, and makes device `index` the current one."""
    runtime = ctypes.CDLL(os.environ["UNISONO_RUNTIME_PATH"], ctypes.RTLD_GLOBAL)
    torch.utils.rename_privateuse1_backend(name)
    ctypes.CDLL(extension())

    class Stream(torch.Stream):
        def record_event(self):
            return super().record_event(torch.Event(self.device))

        def wait_stream(self, other):
            self.wait_event(other.record_event())

    def current_stream(device=None):
        it = torch.accelerator.current_stream(device)
        return Stream(it.stream_id, it.device_index, it.device_type)

    setattr(Stream, f"{name}_stream", property(lambda self: self.stream_id))
    module = types.ModuleType(name)
    vars(module).update(
        Stream=Stream,
        current_stream=current_stream,
        stream=lambda it: Stream(it.stream_id, it.device_index, it.device_type),
        current_device=torch.accelerator.current_device_index,
        set_device=torch.accelerator.set_device_index,
        device_count=lambda: 8,
        is_available=lambda: True,
        is_current_stream_capturing=lambda: False,
        manual_seed_all=lambda _: None,
        _is_in_bad_fork=lambda: False,
        stand_in=runtime,
    )
    torch._register_device_module(name, module)
    sys.modules[f"torch_{name}"] = package = types.ModuleType(f"torch_{name}")
    package.get_npu_format = lambda tensor: getattr(tensor, "npu_format", 2)
    module.set_device(index)
    return torch.device(name, index)
