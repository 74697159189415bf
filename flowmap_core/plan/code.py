"""How a script is started, with a digest of its code so that an upgrade reruns what it changed."""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path

from flowmap_core.plan.places import PACKAGE, ROOT

IMPORT = re.compile(r"^\s*from flowmap_core([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def script_command(name: str, *, in_conda: bool) -> list[str]:
    script = ROOT / "scripts" / f"{name}.py"
    # -I keeps PYTHONPATH and the packages in the user's home out of a rule's environment.
    python = ["python", "-I"] if in_conda else [own_python(), "-P"]
    launcher = PACKAGE / "launch.py"
    return ["env", f"FLOWMAP_CODE={digest(script)}", *python, str(launcher), str(script)]


def own_python() -> str:
    """This Python under one name however it was started, since a changed command reruns a job."""
    plain = Path(sys.executable).with_name("python")
    return str(plain) if plain.exists() and plain.samefile(sys.executable) else sys.executable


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
