"""A warm start for local jobs: one process imports the libraries, and each job is a fork of it.

Most of a small run would otherwise go on importing the same libraries in job after job. A job's
command stays as it is, and it runs by itself wherever this process cannot be reached.
"""

import atexit
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

SOCKET_VARIABLE = "FLOWMAP_WARM"
SERVE = "--serve"
PRECOMPILE = str(Path(__file__).with_name("precompile.py"))
FORKS_ARE_SAFE = sys.platform == "linux"
STARTED, SUCCEEDED = b"s", b"0"


def prepare() -> None:
    """Begin on the imports while the run is being planned."""
    if FORKS_ARE_SAFE:
        server()


def dismiss() -> None:
    if server.cache_info().currsize:
        server().close()
        server.cache_clear()


@cache
def server() -> socket.socket:
    """The line to the warm process, which starts on what all jobs import. It ends with the line."""
    import subprocess

    from flowmap_pipeline.runner.code import launcher

    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [*launcher(in_conda=False), SERVE],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OMP_NUM_THREADS": "1"},  # threads do not survive a fork
        )
    for last_first in (process.wait, process.kill, ours.close):
        atexit.register(last_first)
    return ours


@contextmanager
def serving(scripts: Sequence[str]) -> Iterator[None]:
    """Offer a warm start to the jobs that begin meanwhile. `scripts` are loaded in their order."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="flowmap-") as private:  # only its owner can enter
        with suppress(OSError):  # the path is too long for a socket, or its file system has none
            for script in (*scripts, PRECOMPILE):
                with socket.socket(socket.AF_UNIX) as listener:
                    listener.bind(f"{private}/{Path(script).stem}")
                    listener.listen(socket.SOMAXCONN)
                    socket.send_fds(server(), [os.fsencode(script)], [listener.fileno()])
        os.environ[SOCKET_VARIABLE] = private
        try:
            yield
        finally:
            del os.environ[SOCKET_VARIABLE]
            dismiss()


def hand_over() -> None:
    """Have the warm process run this job, and exit as that does. Returns if there is none."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(f"{os.environ[SOCKET_VARIABLE]}/{Path(sys.argv[0]).stem}")
            socket.send_fds(connection, [STARTED], [1, 2])
            request = [sys.argv, str(Path.cwd()), dict(os.environ)]
            connection.sendall(json.dumps(request).encode() + b"\n")
            if connection.recv(1) != STARTED:
                return
        except (KeyError, OSError):
            return
        with suppress(OSError):
            os._exit(connection.recv(1) != SUCCEEDED)
        os._exit(1)


def serve(job: Callable[[], None]) -> None:
    """Import each script that is sent. Meanwhile a fork starts the jobs of the earlier ones."""
    line = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    listeners: dict[int, socket.socket] = {}
    with suppress(Exception):  # here and below, the job that meets a fault will report it
        import_module("flowmap_pipeline.runner.stages")
    while True:
        attend(listeners, line, select.POLLIN, job)
        script, descriptors = socket.recv_fds(line, 2**16, 1)[:2]
        if not descriptors:  # the run has ended, or was killed
            return
        if not (deputy := os.fork()):
            try:
                attend(listeners, line, select.POLLHUP, job)
            finally:
                os._exit(0)
        with suppress(Exception):
            runpy.run_path(os.fsdecode(script))
        os.kill(deputy, signal.SIGKILL)
        os.waitpid(deputy, 0)
        listeners[descriptors[0]] = socket.socket(fileno=descriptors[0])


def attend(
    listeners: dict[int, socket.socket], line: socket.socket, until: int, job: Callable[[], None]
) -> None:
    """Fork for each job that comes, `until` an event on the line."""
    events = select.poll()
    events.register(line, until)
    for descriptor in listeners:
        events.register(descriptor, select.POLLIN)
    while line.fileno() not in (ready := dict(events.poll())):
        with listeners[min(ready)].accept()[0] as connection:
            if not os.fork():
                for inherited in (line, *listeners.values()):
                    inherited.close()
                become(connection, job)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def become(connection: socket.socket, job: Callable[[], None]) -> None:
    """Take on the command, folder, environment and terminal of the process that is waiting."""

    def end_with_it() -> None:
        with suppress(OSError):
            connection.recv(1)
        os._exit(1)

    try:
        for number, descriptor in enumerate(socket.recv_fds(connection, 1, 2)[1], 1):
            os.dup2(descriptor, number)
            os.close(descriptor)
        sys.argv[:], folder, environment = json.loads(connection.makefile("rb").readline())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        connection.sendall(STARTED)
        threading.Thread(target=end_with_it, daemon=True).start()
        job()
        sys.stdout.flush()
        connection.sendall(SUCCEEDED)
    finally:
        os._exit(0)
