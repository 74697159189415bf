"""How a script is started, with a digest of the code so that an edit or an upgrade reruns it."""

import hashlib
import sys
from functools import cache

from flowmap_pipeline.runner.places import CORE, PACKAGE, ROOT

# Only stages that draw may import these, which a test holds them to.
PRESENTATION = (CORE / "plots", PACKAGE / "report")
# These take hours, and their results depend on no other module of ours.
SELF_CONTAINED = ("count_reads",)


def script_command(name: str, *, draws: bool, in_conda: bool) -> list[str]:
    script = str(ROOT / "scripts" / f"{name}.py")
    code = own_digest(name) if name in SELF_CONTAINED else digest(draws)
    return ["env", f"FLOWMAP_CODE={code}", *launcher(in_conda=in_conda), script]


def launcher(*, in_conda: bool) -> list[str]:
    # -I keeps PYTHONPATH and the packages in the user's home out of a rule's environment.
    python = ["python", "-I"] if in_conda else [sys.executable, "-P"]
    return [*python, str(PACKAGE / "runner/launch.py"), str(CORE)]


def own_digest(name: str) -> str:
    files = (ROOT / "scripts" / f"{name}.py", PACKAGE / "stages" / f"{name}.py")
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


@cache
def digest(draws: bool) -> str:
    """Of all the code, less the plots and the report unless the stage `draws`."""
    patterns = ("*.py", "templates/[!.]*")
    found = {p for top in (CORE, PACKAGE, ROOT / "scripts") for n in patterns for p in top.rglob(n)}
    used = [path for path in found if draws or not any(map(path.is_relative_to, PRESENTATION))]
    return hashlib.sha256(b"".join(sorted(path.read_bytes() for path in used))).hexdigest()[:16]
