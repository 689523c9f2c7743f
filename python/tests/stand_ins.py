"""Builds the stand-ins for vendors' runtimes and libraries, and the Gloo plugin."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILT = ROOT / "target/python-tests"
# Each platform's runtime, and its vendor's library with that one's file.
FILES = {
    "hip": ("lib/libamdhip64.so", "rccl", "lib/librccl.so.1"),
    "musa": ("lib/libmusart.so", "musaccl", "lib/libmccl.so.2"),
    "cnrt": ("lib64/libcnrt.so", "cncl", "lib64/libcncl.so"),
    "ascend": ("lib64/libascendcl.so", "hccl", "lib64/libhccl.so"),
}
MISSING_TOOL = 3


@functools.cache
def _folder():
    """Runs the crate's build script by itself, since Cargo would first compile much of Unisono."""
    crate, folder = ROOT / "crates/unisono-stand-ins", BUILT / "stand-ins"
    if is_stale(folder / "complete", crate.rglob("*")):
        folder.mkdir(parents=True, exist_ok=True)
        script = folder / "build"
        subprocess.check_call(["rustc", "--edition=2024", "build.rs", "-o", script], cwd=crate)
        subprocess.check_output([script], cwd=crate, env={**os.environ, "OUT_DIR": str(folder)})
        (folder / "complete").touch()
    return folder


def settings_of(platform):
    """The variables that point to its stand-ins."""
    runtime, library, file = FILES[platform]
    return {
        "UNISONO_RUNTIME_PATH": str(_folder() / platform / runtime),
        f"UNISONO_{library.upper()}_PATH": str(_folder() / platform / file),
    }


@functools.cache
def gloo_island():
    """The variables of a rank whose island Gloo runs."""
    if is_stale(BUILT / "libunisono_island_gloo.so", (ROOT / "plugins").rglob("*")):
        status = subprocess.call([ROOT / "scripts/build-plugins", BUILT, "gloo"])
        if status == MISSING_TOOL and os.environ.get("CI") != "true":
            pytest.skip("it needs g++ and libgloo-dev")
        assert status == 0
    return {
        "UNISONO_ISLAND_LIBRARY": "gloo",
        "UNISONO_GLOO_PATH": str(BUILT),
        "GLOO_SOCKET_IFNAME": "lo",
    }


def is_stale(built, sources):
    return not built.exists() or any(it.stat().st_mtime > built.stat().st_mtime for it in sources)
