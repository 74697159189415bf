"""Running a script as a job: its command line, its log, its errors and its outputs."""

import argparse
import inspect
import json
import logging
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from flowmap_core.errors import InputError

Output = Annotated[Path, "a file or folder that appears only once the job has succeeded"]
Settings = dict[str, Any]

ERROR_SUFFIX = ".error"
PARSERS: dict[Any, dict[str, Any]] = {
    list[Path]: {"type": Path, "nargs": "+", "metavar": "FILE"},
    Settings: {"type": json.loads, "metavar": "JSON"},
    list[Settings]: {"type": json.loads, "nargs": "+", "metavar": "JSON"},
    Output: {"type": Path, "metavar": "PATH"},
    list[Output]: {"type": Path, "nargs": "+", "metavar": "PATH"},
}

logger = logging.getLogger(__name__)


def run(main: Callable[..., None]) -> None:
    """Call `main` with one command-line option for each of its parameters."""
    parameters = inspect.signature(main).parameters
    parser = argparse.ArgumentParser(description=sys.modules[main.__module__].__doc__)
    for name, parameter in parameters.items():
        options = PARSERS.get(parameter.annotation, {"type": parameter.annotation})
        required = parameter.default is parameter.empty
        parser.add_argument(f"--{name}", required=required, default=parameter.default, **options)
    parser.add_argument("--log", type=Path, help="log to this file instead of standard error")
    arguments = vars(parser.parse_args())
    log = arguments.pop("log")
    start_log(log)

    drafts: dict[Path, Path] = {}

    def draft_of(path: Path) -> Path:
        drafts[path] = path.with_name(f".partial.{path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(drafts[path])
        return drafts[path]

    start = time.perf_counter()
    try:
        for name, parameter in parameters.items():
            if parameter.annotation == Output:
                arguments[name] = draft_of(arguments[name])
            elif parameter.annotation == list[Output]:
                arguments[name] = [draft_of(path) for path in arguments[name]]
        main(**arguments)
        for path, draft in drafts.items():
            remove(path)
            draft.rename(path)
    except InputError as error:
        logger.error("%s", error)
        fail(str(error), log)
    except Exception as error:
        logger.exception("The job failed")
        fail(f"{parser.prog} failed with {type(error).__name__}: {error}", log)
    finally:
        for draft in drafts.values():
            remove(draft)
    logger.info("Finished in %.1f s", time.perf_counter() - start)


def start_log(log: Path | None) -> None:
    """Send logging, warnings and whatever libraries print to `log`."""
    if log:
        log.parent.mkdir(parents=True, exist_ok=True)
        remove(log.with_suffix(ERROR_SUFFIX))
        with log.open("w") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
    stream = sys.stdout if log else sys.stderr
    logging.basicConfig(stream=stream, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("flowmap_core").setLevel(logging.INFO)
    logging.captureWarnings(True)


def fail(message: str, log: Path | None) -> None:
    """Exit with `message`, and leave it beside the log for the workflow to repeat at the end."""
    if log:
        print(f"Error: {message}", file=sys.stderr)
        log.with_suffix(ERROR_SUFFIX).write_text(message, encoding="utf-8")
    sys.exit(1)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
