import fcntl
import os
from pathlib import Path

import anndata as ad
import pytest
from running import snakemake


@pytest.fixture(scope="session")
def shared_data():
    """The folder of third-party data sets, which are not part of the project."""
    folder = os.environ.get("FLOWMAP_TEST_DATA")
    if not folder:
        pytest.skip("FLOWMAP_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def toy_run(tmp_path_factory):
    """The folder in which the default toy run was made. Tests must leave it as it is."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "toy"
    folder.mkdir(exist_ok=True)
    with (folder.parent / "toy.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the workers share one run
        if not (folder / "results/cohorts/all/report.html").exists():
            snakemake(folder)
    return folder


@pytest.fixture(scope="session")
def toy_cohort(toy_run):
    return toy_run / "results/cohorts/all"


@pytest.fixture
def toy(toy_cohort):
    return ad.read_h5ad(toy_cohort / "flowmap.h5ad")
