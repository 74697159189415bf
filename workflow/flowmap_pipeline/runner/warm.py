"""A warm start for local jobs: one process imports the libraries, and each job is a fork of it.

Most of a small run would otherwise go on importing the same libraries in job after job. A job's
command stays as it is, and it runs by itself wherever this process cannot be reached.
"""

import json
import os
import runpy
import select
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

SOCKET_VARIABLE = "FLOWMAP_WARM"
SERVE = "--serve"
STARTED, SUCCEEDED = b"s", b"0"


@contextmanager
def serving(launcher: Sequence[str], scripts: Sequence[str]) -> Iterator[None]:
    """Offer a warm start to the jobs that begin meanwhile. `scripts` are loaded in their order."""
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory(prefix="flowmap-") as private:  # only its owner can enter
        address = f"{private}/warm"
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                listener.bind(address)
            except OSError:  # the path is too long for a socket, or its file system has none
                yield
                return
            listener.listen(socket.SOMAXCONN)
            server = subprocess.Popen(
                [*launcher, SERVE, str(listener.fileno()), *scripts],
                stdin=subprocess.PIPE,  # its end tells the server that the run has been killed
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                env=os.environ | {"OMP_NUM_THREADS": "1"},  # threads do not survive a fork
            )
        os.environ[SOCKET_VARIABLE] = address
        with server:
            try:
                yield
            finally:
                del os.environ[SOCKET_VARIABLE]
                server.kill()


def hand_over() -> None:
    """Have the warm process run this job, and exit as that does. Returns if there is none."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ.get(SOCKET_VARIABLE) or "/")
            socket.send_fds(connection, [STARTED], [1, 2])
            request = [sys.argv, str(Path.cwd()), dict(os.environ)]
            connection.sendall(json.dumps(request).encode() + b"\n")
            if connection.recv(1) != STARTED:
                return
        except OSError:
            return
        with suppress(OSError):
            os._exit(connection.recv(1) != SUCCEEDED)
        os._exit(1)


def serve(descriptor: int, scripts: list[str], job: Callable[[], None]) -> None:
    """Fork for each job that comes, and in between import what the next of `scripts` does."""
    listener = socket.socket(fileno=descriptor)
    while True:
        with suppress(Exception):  # the job that needs this script will report the fault
            if scripts:
                runpy.run_path(scripts.pop(0))
        while ready := select.select([listener, sys.stdin], [], [], 0 if scripts else None)[0]:
            if sys.stdin in ready:
                return
            with listener.accept()[0] as connection:
                if not os.fork():
                    listener.close()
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
