"""A digest of the code that a script runs, so that an upgrade reruns the steps that it changed."""

import hashlib
import re
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
IMPORT = re.compile(r"^\s*from flowmap_core([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def digest(script: Path) -> str:
    """Changes when `script` does, or any file of the package that it reaches by imports."""
    found, waiting = set(), [script]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += dependencies(path)
    return hashlib.sha256(b"".join(sorted(path.read_bytes() for path in found))).hexdigest()[:16]


@cache
def dependencies(path: Path) -> list[Path]:
    """The package's modules that `path` imports, and the templates beside a module."""
    if path.suffix != ".py":
        return []
    candidates = sorted(path.parent.glob("templates/*"))
    for module, names in IMPORT.findall(path.read_text(encoding="utf-8")):
        base = PACKAGE.joinpath(*module.split("."))
        candidates += [
            base.with_suffix(".py"),
            *(base / f"{n}.py" for n in re.findall(r"\w+", names)),
        ]
    return [candidate for candidate in candidates if candidate.is_file()]
