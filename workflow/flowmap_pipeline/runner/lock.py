"""One run at a time in an output folder. The system frees the lock however its holder ends."""

import fcntl
import os
from functools import cache
from pathlib import Path

from flowmap_pipeline.errors import InputError

STATE = ".flowmap"


def hold(outdir: Path) -> bool:
    """Lock `outdir` until this process ends. False if its file system has no locks."""
    return hold_once(outdir.resolve())


@cache
def hold_once(outdir: Path) -> bool:
    try:
        (outdir / STATE).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(outdir / STATE / "lock", os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise InputError(
            f"Cannot write to {outdir}: {error.strerror}. Mend that, or choose another outdir."
        ) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise InputError(
                f"{outdir} is in use by another run. Wait for it to end, or choose another outdir."
            ) from None
        return False
    return True
