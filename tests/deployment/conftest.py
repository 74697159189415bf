import shutil

import pytest
from deployment.commands import USE_CONDA
from running import snakemake


@pytest.fixture(scope="session")
def conda_toy(tmp_path_factory):
    """The toy run's results, made in the rules' own environments."""
    if not shutil.which("conda"):
        pytest.skip("needs conda")
    folder = tmp_path_factory.mktemp("conda")
    snakemake(folder, "--directory", "elsewhere", *USE_CONDA)
    return folder / "elsewhere/results"
