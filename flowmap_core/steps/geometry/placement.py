"""New cells, placed on the saved spline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.errors import InputError
from flowmap_core.genes import FEWEST_GENES
from flowmap_core.geometry.placement import place_cells
from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.projection import project_velocities
from flowmap_core.plots import geometry as plots
from flowmap_core.steps.geometry.cohort import Cohort, Part, Section, axes
from flowmap_core.store import Steps, StepWriter

REFERENCE_CELLS = 2000
FAR = 1.5  # times the distance from the surface that 99% of the cohort's own cells are within


def place_new_cells(cohort: Cohort, step: StepWriter, settings: Mapping[str, Any]) -> Section:
    names, shared, X, V = read_new_cells(settings["geometry"]["new_cells"], cohort.genes)
    spline, weights = cohort.spline.of_genes(shared), cohort.weights[shared]
    own = cohort.data.layer("Ms", cells=capped_sample(len(cohort.Z), REFERENCE_CELLS, 0))[:, shared]
    # Each data set is normalised to its own depth. Like cells, not all cells, give the factor.
    factor = 1.0
    for _ in range(3):
        some = X[capped_sample(len(X), REFERENCE_CELLS, 0)]
        fitted = spline(place_cells(spline, cohort.Z, some * factor, weights=weights).positions)
        factor = float((fitted @ np.sqrt(weights)).sum() / (some @ np.sqrt(weights)).sum())
    placed = place_cells(spline, cohort.Z, X * factor, weights=weights)
    usual = np.quantile(place_cells(spline, cohort.Z, own, weights=weights).distances, 0.99)

    everyone = Part("", np.arange(len(cohort.Z)), cohort.Z, cohort.labels)
    table = everyone.describe(placed.positions).drop(columns="condition")
    table.insert(0, "cell", names)
    table = table.assign(distance=placed.distances / usual, fits=placed.distances <= FAR * usual)
    moving = np.isfinite(V).all(0)
    if moving.sum() >= FEWEST_GENES:
        U = project_velocities(spline.of_genes(moving), placed.positions, V[:, moving] * factor)
        table = table.assign(**axes("velocity_umap_lstsq", U))
    step.tables["placement"] = table
    return Section(
        "New cells",
        f"{len(table):,} cells were placed by {len(shared)} of the spline's {len(cohort.genes)} "
        f"genes, with their counts multiplied by {factor:.2f}. {(~table['fits']).sum():,} are "
        "much further from the surface than the cohort's own cells.",
        "Each new cell is put where the spline's expression is closest to its own. Nothing is "
        "refitted, and batch effects are not corrected. Red cells resemble no cell of the cohort, "
        "so their place means little.",
        lambda: plots.placement(cohort.adata, table),
    )


def read_new_cells(
    path: str, genes: pd.Index
) -> tuple[pd.Index, np.ndarray, np.ndarray, np.ndarray]:
    """The cells' names, which of `genes` they have, and those genes' Ms and velocity or NaN."""
    import hdf5plugin  # noqa: F401 (adds filters to h5py; CellRank's environment lacks it)

    remedy = "Give a flowmap.h5ad, or an .h5ad file on which scVelo's moments were computed."
    try:
        new = Steps(Path(path).expanduser())
    except OSError:
        raise InputError(f"geometry.new_cells: {path} is not an .h5ad file. {remedy}") from None
    if "layers/Ms" not in new:
        raise InputError(f"geometry.new_cells: {path} has no layer called Ms. {remedy}")
    known = pd.Series(np.arange(len(new.var)), new.var.index)
    columns = known[~known.index.duplicated()].reindex(genes).to_numpy()
    shared = np.flatnonzero(np.isfinite(columns))
    if len(shared) < FEWEST_GENES:
        raise InputError(
            f"geometry.new_cells: {path} has {len(shared)} of the spline's genes, which look like "
            f"{', '.join(genes[:3])}, and {FEWEST_GENES} are needed. Name its genes in that way."
        )
    X = new.layer("Ms", columns[shared].astype(int))
    if not (np.isfinite(X).all() and X.any()):
        raise InputError(f"geometry.new_cells: the layer Ms of {path} is empty or has NaN values.")
    V = np.full_like(X, np.nan)
    if "layers/velocity" in new:
        V = new.layer("velocity", columns[shared].astype(int))
    return new.obs.index, shared, X, V
