"""The shape of the public functions, and their checks."""

import inspect

import pytest
from test_synth import DGX1

import unisono
from unisono import Error, primitives, schedule, synth

# The optional parameters that may be given by position. Any other stays free to move.
POSITIONAL = {"op", "key", "timeout", "lanes", "least", "most", "further", "collective", "size"}


def public_functions():
    for module in (unisono, primitives, schedule, synth):
        for it in (getattr(module, name) for name in module.__all__):
            if inspect.isfunction(it):
                yield it
            elif inspect.isclass(it) and it is not Error:
                for name, member in inspect.getmembers(it):
                    is_ours = inspect.isfunction(member) or inspect.ismethod(member)
                    if is_ours and (name == "__init__" or not name.startswith("_")):
                        yield member


def test_options_are_keywords():
    positional = {
        parameter.name
        for function in public_functions()
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        and parameter.default is not parameter.empty
    }
    assert positional == POSITIONAL


def test_paths_texts_and_numbers_are_checked(tmp_path):
    found = synth.synthesize(DGX1, "all-gather", "1M", time_limit=0)
    for call, cause in [
        (lambda: schedule.Schedule.load(None), "`path` is None, which is no path"),
        (lambda: schedule.Schedule.parse(b"{}"), "`text` is b'{}', which is no string"),
        (lambda: found.schedule.save(5), "`path` is 5"),
        (lambda: found.save_sketches(tmp_path / "absent/file"), "cannot write .*absent/file"),
        (lambda: synth.synthesize(5, "all-gather", "1M"), "`topology` is 5"),
        (lambda: synth.synthesize(DGX1, "all-gather", "1M", time_limit="1s"), "is no number"),
    ]:
        with pytest.raises(Error, match=cause):
            call()


def test_saving_never_writes_into_the_old_file(tmp_path):
    found = synth.synthesize(DGX1, "all-gather", "1M", time_limit=0)
    path, old = tmp_path / "new.json", tmp_path / "old.json"
    old.write_text("old")
    for save in (found.save_sketches, found.schedule.save):
        # A second name shows what a write that fails halfway would have left.
        path.hardlink_to(old)
        save(path)
        assert (path.read_text()[0], old.read_text()) == ("{", "old")
        path.unlink()
