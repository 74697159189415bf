"""Small, sparse and tied counts give finite results or a clear refusal, and never a crash."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from stepping import TO_ARROWS, Analysis

from flowmap_pipeline.errors import InputError


def awkward(rng):
    cells, genes = rng.integers(55, 130), rng.choice([40, 65, 129])
    types = rng.integers(rng.choice([1, 3, 40]), size=cells)
    level = rng.choice([0.01, 0.2, 2, 9], genes) * rng.lognormal(0, 1, (40, genes))
    spliced = rng.poisson(level[types])
    kinds = [spliced, spliced > 0, np.ones_like(spliced), *rng.poisson([level[types] / 3] * 3)]
    unspliced = np.choose(rng.integers(6, size=genes), kinds)
    rows = rng.integers(rng.choice([8, cells]), size=cells)  # many cells are exact copies
    obs = pd.DataFrame({"clusters": types[rows].astype(str)}, np.arange(cells).astype(str))
    layers = {"spliced": spliced[rows], "unspliced": unspliced[rows]}
    return ad.AnnData(
        obs=obs, var=pd.DataFrame(index=map("g{}".format, range(genes))), layers=layers
    )


@pytest.mark.parametrize("seed", range(14))
def test_awkward_counts_never_crash_a_fit(tmp_path, seed):
    mode = "dynamical" if seed % 7 == 6 else ["stochastic", "deterministic"][seed % 2]
    settings = {"velocity": {"mode": mode, "jobs": 1}, "genes": {"min_shared_counts": 1}}
    try:
        analysis = Analysis(tmp_path, {"s": awkward(np.random.default_rng(seed))}, **settings)
        analysis.run(TO_ARROWS[0])
        if mode == "dynamical":
            analysis.run_dynamics()
    except InputError as refusal:
        assert "Too few velocity genes" in str(refusal)
        return
    data = analysis.run(*TO_ARROWS[1:]).data
    assert np.isfinite(data.layer("layers/velocity")).all()
    assert np.isfinite(data["obsm/velocity_umap"]).all()
    assert np.isfinite(analysis.table("cluster_evidence")["statistic"]).all()
    assert not analysis.table("lineage")["supported"].any()
