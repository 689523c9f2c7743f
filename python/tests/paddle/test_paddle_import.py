"""An import that cannot work says what to do."""

import paddle_support  # noqa: F401  (skips without Paddle)
import pytest
from paddle_jobs import environment, run_script


def import_error(before="", **variables):
    script = f"{before}\nimport unisono.paddle"
    [(status, output)] = run_script(script, [environment(**variables)])
    assert status == 1
    assert "ImportError: " in output
    return output


def test_after_paddle():
    assert "import unisono.paddle before paddle" in import_error("import paddle")


def test_beside_another_plugin(tmp_path):
    assert "unset it" in import_error(CUSTOM_DEVICE_ROOT=str(tmp_path))


def test_with_the_gpu_build(tmp_path):
    (tmp_path / "paddle" / "version").mkdir(parents=True)
    (tmp_path / "paddle" / "__init__.py").touch()
    (tmp_path / "paddle" / "version" / "__init__.py").write_text("cuda_version     = '12.6'\n")
    assert "in place of NCCL" in import_error(f"import sys; sys.path.insert(0, {str(tmp_path)!r})")


@pytest.mark.parametrize(
    ("compiler", "message"),
    [("no-such-compiler", "install g++"), ("c++ -no-such-option", "error: ")],
)
def test_without_a_working_compiler(compiler, message, tmp_path):
    assert message in import_error(CXX=compiler, UNISONO_CACHE="", XDG_CACHE_HOME=str(tmp_path))
    assert [file.name for file in tmp_path.glob("unisono/**/*") if file.is_file()] == ["lock"]


def test_with_an_unusable_cache(tmp_path):
    (tmp_path / "file").touch()
    assert "set UNISONO_CACHE" in import_error(UNISONO_CACHE=str(tmp_path / "file"))
