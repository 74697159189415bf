"""The SHA-256 of users' files. A job logs those that it finds, so that no one reads them twice."""

import hashlib
import logging
import re
from pathlib import Path

LOGGED = re.compile(r"size, dates and inode (\[[\d, -]+\]) has the SHA-256 (\w{64})")

logger = logging.getLogger(__name__)


def state(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def sha256(files: list[Path]) -> str:
    """Of the files' contents, one after another. Empty without files."""
    digest, states = hashlib.sha256(), list(map(state, files))
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    if len(files) == 1:
        text = "The file with the size, dates and inode %s has the SHA-256 %s"
        logger.info(text, states[0], digest.hexdigest())
    return digest.hexdigest() if files else ""
