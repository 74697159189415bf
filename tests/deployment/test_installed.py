import os
import sys
from pathlib import Path

import anndata as ad
import pytest
from deployment.commands import USE_CONDA, call, write_sample, write_sheet
from running import ROOT

pytestmark = pytest.mark.deployment

PIP = [sys.executable, "-m", "pip", "--quiet"]


def install(folder, source):
    """The command, installed from `source` into a new environment that borrows its dependencies."""
    call(folder, sys.executable, "-m", "venv", "--without-pip", "venv")
    call(folder, *PIP, "--python", "venv/bin/python", "install", "--no-deps", source)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    # The .pth files in a borrowed folder are not read, so the checkout stays out of reach.
    (packages / "borrowed.pth").write_text(str(Path(ad.__file__).parents[1]))
    return folder / "venv/bin/flowmap", packages


def run_pancreas(folder, command, *options):
    """Without the third-party data sets, a simulated sample stands in."""
    data = os.environ.get("FLOWMAP_TEST_DATA")
    counts = Path(data, "pancreas.h5ad").resolve() if data else write_sample(folder / "a.h5ad")
    write_sheet(folder / "sheet.tsv", ("pancreas", counts, "all"))
    words = ["run", "--samples", "sheet.tsv", "--outdir", "out", "--cores", 2, "-p", *options]
    printed = call(folder, command, *words)
    assert str(ROOT / "scripts") not in printed
    assert "flow is supported" in printed
    assert (folder / "out/cohorts/all/report.html").exists()
    return ad.read_h5ad(folder / "out/cohorts/all/flowmap.h5ad")


@pytest.mark.usefixtures("environments")
def test_a_wheel_runs_in_conda_without_the_hosts_packages(tmp_path):
    call(tmp_path, *PIP, "wheel", "--no-deps", ROOT)
    command, packages = install(tmp_path, next(tmp_path.glob("*.whl")))
    (packages / "h5py.py").write_text("raise SystemExit('a job imported a package of the host')")
    result = run_pancreas(tmp_path, command, *USE_CONDA)
    assert result.uns["flowmap"]["versions"]["estimate_velocity"]["scanpy"].startswith("1.12.")


def test_an_install_from_git_runs(tmp_path):
    command, _ = install(tmp_path, f"git+{ROOT.as_uri()}")
    assert "velocity_umap" in run_pancreas(tmp_path, command).obsm
