"""Start one of the workflow's scripts: ``python -P launch.py CORE SCRIPT [OPTION ...]``.

This is run by its path, in an environment where the packages need not be installed: CORE is
the folder of flowmap_core. It makes the settings that libraries read only when they are imported.
"""

import gc
import os
import runpy
import sys
import tempfile
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

THREAD_LIMITS = [
    f"{library}_NUM_THREADS" for library in ("MKL", "NUMBA", "NUMEXPR", "OPENBLAS", "RAYON")
] + ["VECLIB_MAXIMUM_THREADS"]


def load_package(folder: Path) -> None:
    """Import one package alone. Its parent folder may be a site-packages full of others."""
    spec = spec_from_file_location(folder.name, folder / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def limit_threads() -> None:
    """Hold every numerical library to the limit that the workflow engine gave OpenMP."""
    if threads := os.environ.get("OMP_NUM_THREADS"):
        os.environ.update(dict.fromkeys(THREAD_LIMITS, threads))


def reuse_memory() -> None:
    """Have glibc keep freed arrays of up to 32 MB, as fresh pages cost more than filling them."""
    import ctypes

    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, size in {trim_threshold: 2**27, top_pad: 2**26, mmap_threshold: 2**25}.items():
            mallopt(option, size)


def find_writable_caches() -> None:
    """Move the caches of Numba, Matplotlib and Snakemake only if their usual place is read-only."""
    for variable, usual in {"XDG_CACHE_HOME": "~/.cache", "XDG_CONFIG_HOME": "~/.config"}.items():
        if not is_writable(Path(os.environ.get(variable) or usual).expanduser()):
            os.environ[variable] = str(private_folder())


def is_writable(path: Path) -> bool:
    """Whether `path` can be written to or, if it is not there yet, created."""
    path = path.absolute()
    nearest = next(place for place in (path, *path.parents) if os.access(place, os.F_OK))
    return os.access(nearest, os.W_OK)


def private_folder() -> Path:
    """A temporary folder that stays warm between jobs, unless someone else could write to it."""
    folder = Path(tempfile.gettempdir(), f"flowmap-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder if is_private else Path(tempfile.mkdtemp(prefix="flowmap-cache-"))


def run_script() -> None:
    from flowmap_pipeline.runner.job import guard

    guard(partial(runpy.run_path, sys.argv[0], run_name="__main__"))


def run_forked() -> None:
    """In a fork of the warm process, whose libraries have read their settings already."""
    from threadpoolctl import threadpool_limits

    limit_threads()
    threadpool_limits(int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1))
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()
    run_script()


def main() -> None:
    gc.disable()  # imports leave no garbage, and searching them for it is slow
    load_package(Path(sys.argv[1]))
    load_package(Path(__file__).parents[1])
    del sys.argv[:2]
    from flowmap_pipeline.runner import warm

    if sys.argv[0] != warm.SERVE and not sys.flags.isolated:  # as in an environment of its own
        warm.hand_over()
    limit_threads()
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # idle threads soon leave their cores
    reuse_memory()
    find_writable_caches()
    if sys.argv[0] == warm.SERVE:
        warm.serve(run_forked)
    else:
        run_script()


if __name__ == "__main__":
    main()
