"""Runs each test that is marked `on_ranks` in all the ranks of one job."""

import inspect

import pytest
from paddle_jobs import Job

_JOB = pytest.StashKey[Job]()


def pytest_configure(config):
    config.addinivalue_line("markers", "on_ranks: runs in every rank of a Paddle job")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("on_ranks"):
        return None
    stash, function = pyfuncitem.config.stash, pyfuncitem.obj
    if _JOB not in stash:
        stash[_JOB] = Job()
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(function).parameters}
    if failures := stash[_JOB].run(function.__module__, function.__name__, arguments):
        # The ranks may be out of step now.
        _end_job(pyfuncitem.config)
        pytest.fail("\n".join(failures), pytrace=False)
    return True


def pytest_unconfigure(config):
    _end_job(config)


def _end_job(config):
    if _JOB in config.stash:
        config.stash[_JOB].kill()
        del config.stash[_JOB]
