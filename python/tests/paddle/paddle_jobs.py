"""Starts ranks on loopback. As a script, it is a rank that runs the tests it is sent."""

import importlib
import os
import socket
import subprocess
import sys
import tempfile
import traceback
from multiprocessing import Pipe
from multiprocessing.connection import Connection

RANKS = 3
DEADLINE_SECONDS = 60


def environment(**overrides):
    return {
        **os.environ,
        "OMP_NUM_THREADS": "1",
        "UNISONO_INTERFACE": "lo",
        "UNISONO_TIMEOUT": "30s",
        **overrides,
    }


def rank_environments(ranks):
    """What Paddle's launcher would set."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        store = f"127.0.0.1:{probe.getsockname()[1]}"
    return [
        environment(
            PADDLE_TRAINER_ID=str(rank),
            PADDLE_TRAINERS_NUM=str(ranks),
            PADDLE_MASTER=store,
            PADDLE_CURRENT_ENDPOINT=store,
            PADDLE_TRAINER_ENDPOINTS=",".join([store] * ranks),
        )
        for rank in range(ranks)
    ]


def run_script(script, environments):
    """Runs one process for each environment, and gives the exit status and output of each."""
    logs = [tempfile.TemporaryFile("w+") for _ in environments]  # noqa: SIM115
    processes = [
        subprocess.Popen([sys.executable, "-c", script], env=variables, stdout=log, stderr=log)
        for variables, log in zip(environments, logs, strict=True)
    ]
    try:
        statuses = [process.wait(DEADLINE_SECONDS) for process in processes]
        for log in logs:
            log.seek(0)
        return [(status, log.read()) for status, log in zip(statuses, logs, strict=True)]
    finally:
        for process, log in zip(processes, logs, strict=True):
            process.kill()
            process.wait()
            log.close()


class Job:
    """Ranks that stay for many tests, since importing Paddle takes seconds."""

    def __init__(self):
        self.connections, self.processes = [], []
        for variables in rank_environments(RANKS):
            ours, theirs = Pipe()
            command = [sys.executable, __file__, str(theirs.fileno())]
            with theirs:
                process = subprocess.Popen(command, env=variables, pass_fds=[theirs.fileno()])
            self.connections.append(ours)
            self.processes.append(process)

    def run(self, module, function, arguments):
        """Calls the function on all ranks, and describes the failures."""
        for connection in self.connections:
            connection.send((module, function, arguments))
        outcomes = [_outcome(connection) for connection in self.connections]
        return [f"rank {rank}: {failure}" for rank, failure in enumerate(outcomes) if failure]

    def kill(self):
        for process, connection in zip(self.processes, self.connections, strict=True):
            process.kill()
            process.wait()
            connection.close()


def _outcome(connection):
    try:
        return connection.recv() if connection.poll(DEADLINE_SECONDS) else "did not finish"
    except (EOFError, ConnectionError):
        return "crashed"


def _serve(connection):
    importlib.import_module("paddle_support").dist.init_parallel_env()
    while True:
        module, function, arguments = connection.recv()
        try:
            getattr(importlib.import_module(module), function)(**arguments)
        except BaseException:
            connection.send(traceback.format_exc())
        else:
            connection.send(None)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
