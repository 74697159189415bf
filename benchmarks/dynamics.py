"""What the dynamical model's shortcuts cost, as correlations with a full fit's velocities."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scvelo as scv

import flowmap_pipeline as fm
from flowmap_core.result import Key
from flowmap_pipeline.stages import fit_dynamics
from flowmap_pipeline.stages.estimate_velocity.steady_state import holding
from flowmap_pipeline.store.reading import Steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=Path)
    parser.add_argument("--genes", type=int, default=32)
    given = parser.parse_args()
    scv.settings.verbosity = 0
    data, rng = Steps(fm.analyse(ad.read_h5ad(given.counts))), np.random.default_rng(0)
    genes = rng.choice(np.flatnonzero(data[Key.VELOCITY_GENES]), given.genes, replace=False)
    everyone = data.smoothing.average

    def velocities(recover: Callable[[ad.AnnData], None], noise: float = 0) -> pd.DataFrame:
        layers = {key.entry: data.layer(key, genes) for key in (Key.MS, Key.MU)}
        for layer in layers.values():
            layer *= rng.lognormal(0, noise, layer.shape)
        adata, start = holding(everyone, **layers), time.process_time()
        recover(adata)
        print(f"{time.process_time() - start:6.1f} s", end="  ")
        scv.tl.velocity(adata, mode="dynamical", min_r2=None)
        return pd.DataFrame(adata.layers["velocity"])

    def original(adata: ad.AnnData) -> None:
        scv.tl.recover_dynamics(adata, var_names="all", n_jobs=1, show_progress_bar=False)

    def sampled(adata: ad.AnnData) -> None:
        fit_dynamics.recover_from_sample(adata, *fit_dynamics.draw_sample(data, 0), everyone)

    reference = velocities(original)
    print("scVelo's own fit")
    variants = {
        "ours, on all cells": (fit_dynamics.recover, 0.0),
        "with 0.1% noise": (fit_dynamics.recover, 1e-3),
    }
    if len(data.obs) > fit_dynamics.SAMPLED_CELLS:
        variants["from a sample"] = (sampled, 0.0)
    for name, variant in variants.items():
        tenth, median = reference.corrwith(velocities(*variant)).quantile([0.1, 0.5])
        print(f"{name}: median {median:.3f}, and a tenth of the genes under {tenth:.3f}")


if __name__ == "__main__":
    main()
