"""Running the installed command, and the small studies that it is run on."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from running import ROOT
from scipy import sparse

from flowmap_pipeline.stages.simulate_toy import toy_sample

FLOWMAP = Path(sys.executable).with_name("flowmap")
CONDA_PREFIX = Path(os.environ.get("FLOWMAP_CONDA_PREFIX", ROOT / ".conda/envs"))
USE_CONDA = ["--use-conda", "--conda-prefix", CONDA_PREFIX]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount file systems")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def call(folder, *command, succeeds=True, **variables):
    """Run a command in `folder`, and return what it printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        check=False,
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def flowmap(folder, *arguments, **options):
    return call(folder, FLOWMAP, *arguments, **options)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def write_sample(path, number=0):
    toy_sample(number, treated=False, seed=0).write_h5ad(path)
    return path


def write_sheet(path, *rows, header=("sample", "path", "cohort")):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in (header, *rows)))
    return path


def every_option(folder):
    """The settings under which the target `geometry` runs every rule."""
    (folder / "new.h5ad").touch()
    geometry = f"geometry={{refine: true, new_cells: '{folder / 'new.h5ad'}'}}"
    return ["--config", "velocity={mode: dynamical, jobs: 2}", geometry]


def assert_same_numbers(first, second):
    one, other = (ad.read_h5ad(folder / "flowmap.h5ad") for folder in (first, second))
    for slot in ("layers", "obsm", "obsp"):
        assert set(getattr(one, slot)) == set(getattr(other, slot))
        for key in getattr(one, slot):
            pair = (getattr(result, slot)[key] for result in (one, other))
            dense = (part.toarray() if sparse.issparse(part) else part for part in pair)
            np.testing.assert_array_equal(*dense, err_msg=key)
    assert one.uns["flowmap"]["threads"] == other.uns["flowmap"]["threads"]
