"""Telling whether a file is the one that was seen before, whatever its date says."""

import hashlib
import json
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

WHOLE_BYTES, PIECES, PIECE_BYTES = 2**24, 64, 2**16


def of_output(path: Path) -> str:
    """A digest that shows whether a result was replaced. It reads only pieces of a large file."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        if size <= WHOLE_BYTES:
            digest.update(file.read())
        for piece in range(PIECES + 1 if size > WHOLE_BYTES else 0):
            file.seek((size - PIECE_BYTES) * piece // PIECES)
            digest.update(file.read(PIECE_BYTES))
    return digest.hexdigest()[:32]


class InputHashes:
    """The SHA-256 of users' files. One is read again only if its size, dates or inode changed."""

    def __init__(self, cache: Path) -> None:
        self.cache, self.pool = cache, ThreadPoolExecutor(1)
        self.asked: dict[Path, Future[str]] = {}
        self.known: dict[str, list[Any]] = read_json(cache) or {}

    def ask(self, path: Path) -> Future[str]:
        """Hashed beside the jobs, so that a first run does not wait for it."""
        if path not in self.asked:
            self.asked[path] = self.pool.submit(self.compute, path.resolve(), state(path))
        return self.asked[path]

    def compute(self, path: Path, before: list[int]) -> str:
        if self.known.get(str(path), [])[:-1] != before:
            with path.open("rb") as file:
                self.known[str(path)] = [*before, hashlib.file_digest(file, "sha256").hexdigest()]
        return self.known[str(path)][-1] if state(path) == before else "changed while it was read"

    def save(self) -> None:
        self.pool.shutdown(cancel_futures=True)
        write_json(self.cache, self.known)


def state(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def read_json(path: Path) -> Any:
    """None for a file that is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def write_json(path: Path, value: Any) -> None:
    """Write all of the file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".partial.{path.name}")
    draft.write_text(json.dumps(value, indent=1), encoding="utf-8")
    draft.replace(path)
