"""Telling whether a file is the one that was seen before, whatever its date says."""

import hashlib
import json
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from flowmap_pipeline.inputs.digests import LOGGED, sha256, state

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
        self.states: dict[Path, list[int]] = {}
        self.logged: dict[str, str] = {}
        self.known: dict[str, list[Any]] = read_json(cache) or {}

    def watch(self, path: Path) -> list[int]:
        """The file's state when it was first needed."""
        return self.states.setdefault(path, state(path))

    def learn(self, log: str) -> None:
        self.logged |= dict(LOGGED.findall(log))

    def ask(self, path: Path) -> Future[str]:
        if path not in self.asked:
            self.asked[path] = self.pool.submit(self.compute, path.resolve(), self.watch(path))
        return self.asked[path]

    def compute(self, path: Path, before: list[int]) -> str:
        if self.known.get(str(path), [])[:-1] != before:
            self.known[str(path)] = [*before, self.logged.get(str(before)) or sha256([path])]
        return self.known[str(path)][-1] if state(path) == before else "changed while it was read"

    def save(self) -> None:
        self.pool.shutdown(cancel_futures=True)
        write_json(self.cache, self.known)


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
