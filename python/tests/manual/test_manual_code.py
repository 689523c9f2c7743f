"""Every block of code in the manual is tested, or says why not. docs/testing.md has the marks."""

import ctypes
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from pages import CHECKOUT, PAGES, Block, Page

import unisono

SECONDS = 120
SHELLS = ("sh", "console")
LOADED = ("toml", "json")


def pages_with(*languages: str) -> pytest.MarkDecorator:
    pages = [it for it in PAGES.values() if any(block.language in languages for block in it.blocks)]
    return pytest.mark.parametrize("page", pages, ids=lambda it: it.name)


def is_tested(block: Block, page: Page) -> bool:
    def is_read_by(test: str) -> bool:
        return page.path.name in (CHECKOUT / test).read_text()

    match block.mark, block.language:
        case "run", language:
            return language in (*SHELLS, "python")
        case "file", _:
            later = page.blocks[page.blocks.index(block) :]
            return any(it.mark == "run" and block.argument in it.code for it in later)
        case "tested by", _:
            return is_read_by(block.argument)
        case "not run", _:
            return bool(block.argument)
        case _, "rust":
            return "ignore" not in block.info and is_read_by("crates/unisono/src/lib.rs")
        case _, "julia":
            return is_read_by("julia/test/manual.jl")
        case _, language:
            return language in ("text", "cuda", *LOADED)


def test_no_block_is_untested_without_a_reason() -> None:
    blocks = [(block, page) for page in PAGES.values() for block in page.blocks]
    assert [block.place for block, page in blocks if not is_tested(block, page)] == []


class Reader:
    """Someone with an empty home, who has installed the wheel and the C library."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "work"
        self.folder.mkdir()
        for name in ("examples", "plugins"):
            (self.folder / name).symlink_to(CHECKOUT / name)
        self.environment = {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "UNISONO_INTERFACE": "lo",
            "PET_LOCAL_ADDR": "127.0.0.1",  # For torchrun.
        }
        self.type(f"'{CHECKOUT}/scripts/install-c' ~/.local '{unisono.library_path()}'")

    def type(self, commands: str) -> str:
        """Returns what they print, errors included."""
        with subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", commands],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as shell:
            try:
                printed = shell.communicate(timeout=SECONDS)[0]
            except BaseException:
                # On this signal, launchers end their ranks.
                os.killpg(shell.pid, signal.SIGTERM)
                raise
        assert shell.returncode == 0, f"{commands}\n{printed}"
        return printed

    def follow(self, block: Block) -> None:
        if block.mark == "file":
            with (self.folder / block.argument).open("a") as file:
                file.write(block.code)
        if block.mark == "run" and block.language in SHELLS:
            printed = self.type(block.commands)
            if block.language == "console":
                assert_shows(block, printed)
        elif block.mark == "run":
            self.give("python", block)
        elif block.mark == "not run" and block.language in SHELLS:
            subprocess.run(["bash", "-n", "-c", block.commands], check=True)
        elif block.mark == "not run" and block.language == "python":
            compile(block.code, block.place, "exec")
        elif block.mark == "" and block.language == "json":
            self.give("unisono verify", block)
        elif block.mark == "" and block.language == "toml":
            is_topology = re.search(r"^ranks =", block.code, re.M)
            self.give("unisono topo" if is_topology else "unisono config check", block)

    def give(self, program: str, block: Block) -> None:
        (self.folder / "block").write_text(block.code)
        self.type(f"{program} block")


def assert_shows(block: Block, printed: str) -> None:
    """Other lines, such as a launcher's, may come before and after."""
    shown = re.sub(r"^\$ .*\n", "", block.code, flags=re.M)
    assert shown and shown in printed, f"{block.place} shows:\n{shown}\nbut it prints:\n{printed}"


@pages_with(*SHELLS, *LOADED, "python")
def test_a_reader_can_follow(page: Page, tmp_path: Path) -> None:
    reader = Reader(tmp_path)
    for block in page.blocks:
        reader.follow(block)


@pages_with("cuda")
def test_kernels_compile_with_the_wheels_headers(page: Page) -> None:
    if "UNISONO_NVRTC" not in os.environ and os.environ.get("CI") != "true":
        pytest.skip("UNISONO_NVRTC is not set")
    nvrtc, program = ctypes.CDLL(os.environ["UNISONO_NVRTC"]), ctypes.c_void_p()
    source = "".join(it.code for it in page.blocks if it.language == "cuda").encode()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, None, 0, None, None) == 0
    flags = [b"-std=c++17", b"-arch=sm_90", b"-I" + bytes(unisono.include_path())]
    status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))

    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == 0, log.value.decode()


@pytest.mark.parametrize("script", ["install-c", "build-plugins", "test-julia"])
def test_a_script_does_not_take_a_flag_for_a_path(script: str, tmp_path: Path) -> None:
    for flag, status in [("--help", 0), ("--prefix", 2)]:
        command = [str(CHECKOUT / "scripts" / script), flag]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert ended.returncode == status
        assert f"scripts/{script} " in ended.stdout + ended.stderr
    assert list(tmp_path.iterdir()) == []
