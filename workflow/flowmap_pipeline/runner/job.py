"""Running a script as a job: its command line, its log, its errors and its outputs."""

import argparse
import atexit
import errno
import faulthandler
import gc
import glob
import inspect
import json
import logging
import os
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn, TextIO

from flowmap_pipeline.errors import InputError

Output = Annotated[Path, "a file or folder that appears only once the job has succeeded"]
Json = dict[str, Any]

ERROR_SUFFIX = ".error"
ENGINE_VARIABLE = "FLOWMAP_ENGINE_PID"
BRIEF_VARIABLE = "FLOWMAP_BRIEF"  # set by `flowmap run`, whose summary alone gives the errors
KILLED = "was killed. If not by you, it lacked memory or time."
FAILED = "failed."  # with an error that is no fault of the input
CRASHED = "Fatal Python error"  # as faulthandler puts it
DISK_FULL = "The disk or your quota is full. Free some space, then run the same command again."
PARSERS: dict[Any, dict[str, Any]] = {
    list[Path]: {"type": Path, "nargs": "+", "metavar": "FILE"},
    Json: {"type": json.loads, "metavar": "JSON"},
    list[Json]: {"type": json.loads, "nargs": "+", "metavar": "JSON"},
    Output: {"type": Path, "metavar": "PATH"},
    list[Output]: {"type": Path, "nargs": "+", "metavar": "PATH"},
}

logger = logging.getLogger(__name__)


def guard(script: Callable[[], object]) -> None:
    """Import and run a script under its log, and turn whatever stops it into a message."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--log", type=Path)
    log, start = parser.parse_known_args()[0].log, time.perf_counter()
    terminal = os.fdopen(os.dup(sys.stderr.fileno()), "w", errors="backslashreplace")
    threading.Thread(target=follow_engine, daemon=True).start()
    try:
        start_log(log)
        if log:  # a job that is killed, or crashes, cannot say so afterwards
            leave_note(f"{parser.prog} {KILLED}", log)
            faulthandler.enable(log.with_suffix(ERROR_SUFFIX).open("a"), all_threads=False)
        script()
    except InputError as error:
        logger.error("%s", error)
        fail(str(error), os.EX_DATAERR, log, terminal)
    except Exception as error:
        logger.exception("The job failed")
        fail(f"{parser.prog} {FAILED} {explain(error)}", 1, log, terminal)
    if log:
        remove(log.with_suffix(ERROR_SUFFIX))
    logger.info("Finished in %.1f s", time.perf_counter() - start)


def run(main: Callable[..., None]) -> None:
    """Call `main` with one command-line option for each of its parameters."""
    # Searching for garbage is wasted on what is imported by now, and on everything at the exit.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    atexit.register(gc.freeze)
    parameters = inspect.signature(main).parameters
    parser = argparse.ArgumentParser(description=sys.modules[main.__module__].__doc__)
    for name, parameter in parameters.items():
        options = PARSERS.get(parameter.annotation, {"type": parameter.annotation})
        required = parameter.default is parameter.empty
        parser.add_argument(f"--{name}", required=required, default=parameter.default, **options)
    parser.add_argument("--log", type=Path, help="log to this file instead of standard error")
    arguments = vars(parser.parse_args())
    del arguments["log"]
    lost_writes = watch_for_lost_writes()
    drafts: dict[Path, Path] = {}

    def draft_of(path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        for abandoned in path.parent.glob(f".partial.{'?' * 8}.{glob.escape(path.name)}"):
            remove(abandoned)
        # A name of its own, in case a job of a killed run is still writing.
        drafts[path] = path.with_name(f".partial.{uuid.uuid4().hex[:8]}.{path.name}")
        return drafts[path]

    try:
        for name, parameter in parameters.items():
            if parameter.annotation == Output:
                arguments[name] = draft_of(arguments[name])
            elif parameter.annotation == list[Output]:
                arguments[name] = [draft_of(path) for path in arguments[name]]
        try:
            main(**arguments)
        finally:
            if lost_writes:  # and so the cause of any later error
                raise OSError(errno.ENOSPC, lost_writes[0])
        exit_if_orphaned()
        for path, draft in drafts.items():
            remove(path)
            draft.rename(path)
    finally:
        for draft in drafts.values():
            remove(draft)


def start_log(log: Path | None) -> None:
    """Send logging, warnings and whatever libraries print to `log`."""
    if log:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("w") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
            os.dup2(file.fileno(), sys.stderr.fileno())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("flowmap_pipeline").setLevel(logging.INFO)
    logging.captureWarnings(True)


def watch_for_lost_writes() -> list[str]:
    """h5py writes some data as it frees an object, where Python ignores a failure. List those."""
    lost: list[str] = []

    def notice(event: "sys.UnraisableHookArgs") -> None:
        if event.exc_value and explain(event.exc_value) == DISK_FULL:
            lost.append(str(event.exc_value))
        else:
            sys.__unraisablehook__(event)

    sys.unraisablehook = notice
    return lost


def explain(error: BaseException) -> str:
    """One line on an unexpected error. HDF5 reports a full disk only in the text of its errors."""
    cause: BaseException | None = error
    while cause:
        if any(os.strerror(code) in str(cause) for code in (errno.ENOSPC, errno.EDQUOT)):
            return DISK_FULL
        cause = cause.__context__
    return f"{type(error).__name__}: {error}"


def leave_note(message: str, log: Path | None) -> None:
    """Leave `message` beside the log, for the workflow to repeat at the end."""
    if log:
        log.with_suffix(ERROR_SUFFIX).write_text(message, encoding="utf-8")


def fail(message: str, status: int, log: Path | None, terminal: TextIO) -> NoReturn:
    if not (log and BRIEF_VARIABLE in os.environ):
        print(f"Error: {message}", file=terminal, flush=True)
    with suppress(OSError):
        leave_note(message, log)
    os._exit(status)  # h5py can crash while it closes a file that it failed to write


def follow_engine() -> None:
    while True:
        exit_if_orphaned()
        time.sleep(0.5)


def exit_if_orphaned() -> None:
    """Stop if Snakemake was killed: a new run, with other settings, may own the outputs now."""
    if engine := os.environ.get(ENGINE_VARIABLE):
        try:
            os.kill(int(engine), 0)
        except OSError:
            os._exit(1)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
