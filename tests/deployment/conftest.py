import shutil

import pytest
from deployment.commands import USE_CONDA
from running import snakemake


@pytest.fixture(scope="session")
def environments(tmp_path_factory):
    """Build the conda environments, unless an earlier test run left them."""
    if not shutil.which("conda"):
        pytest.skip("needs conda")
    snakemake(
        tmp_path_factory.mktemp("environments"), "geometry", *USE_CONDA, "--conda-create-envs-only"
    )


@pytest.fixture(scope="session")
def conda_toy(tmp_path_factory, environments):
    """The toy run's results, geometry included, made in the rules' own environments."""
    folder = tmp_path_factory.mktemp("conda")
    snakemake(folder, "geometry", "--directory", "elsewhere", *USE_CONDA)
    return folder / "elsewhere/results"
