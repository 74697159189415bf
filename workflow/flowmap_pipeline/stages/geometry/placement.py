"""New cells, placed on the saved spline."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core.geometry.placement import place_cells
from flowmap_core.maths.arrays import capped_sample, unit
from flowmap_core.maths.projection import project_velocities
from flowmap_core.maths.spline import Spline
from flowmap_core.result import Key, Table
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.gene_lists import FEWEST_GENES
from flowmap_pipeline.stages.geometry import plots
from flowmap_pipeline.stages.geometry.cohort import Cohort, Part, axes
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

REFERENCE_CELLS = 2000
FACTOR_ROUNDS, ALIKE_SHARE = 4, 0.1
# Times the distance from the surface that 99% of the cohort's own cells are within. The spline
# was fitted to their noise, so other cells of the same kinds lie up to twice as far.
FAR = 2.5


def geometry_placement(data: Steps, step: Step, *, new_cells: str) -> None:
    cohort = Cohort(data)
    names, shared, X, V = read_new_cells(new_cells, cohort.genes)
    spline, weights = cohort.spline.of_genes(shared), cohort.weights[shared]
    own = data.layer(Key.MS, cells=capped_sample(len(cohort.Z), REFERENCE_CELLS, 0))[:, shared]
    factor = depth_factor(spline, cohort.Z, X[capped_sample(len(X), REFERENCE_CELLS, 0)], weights)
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
    step[Table.PLACEMENT] = table
    cohort.describe(
        step,
        "New cells",
        f"{len(table):,} cells were placed by {len(shared)} of the spline's {len(cohort.genes)} "
        f"genes, with their counts multiplied by {factor:.2f}. {(~table['fits']).sum():,} are "
        "much further from the surface than the cohort's own cells.",
        "Each new cell is put where the spline's expression is closest to its own. Nothing is "
        "refitted, and batch effects are not corrected. Red cells resemble no cell of the cohort, "
        "so their place means little.",
    )


def draw(adata: AnnData) -> Figure:
    return plots.placement(adata, Table.PLACEMENT.of(adata))


def depth_factor(spline: Spline, Z: np.ndarray, X: np.ndarray, weights: np.ndarray) -> float:
    """What brings new cells, which were normalised to their own depth, to the cohort's.

    It comes from the cells most like the cohort's, or a type that the cohort lacks would skew it.
    """
    scale, factor = np.sqrt(weights), 1.0
    for _ in range(FACTOR_ROUNDS):
        fitted = spline(place_cells(spline, Z, X * factor, weights=weights).positions)
        likeness = np.vecdot(unit(fitted * scale), unit(X * scale))
        alike = likeness >= np.quantile(likeness, 1 - ALIKE_SHARE)
        factor = float((fitted[alike] @ scale).sum() / (X[alike] @ scale).sum())
    return factor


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
    if Key.MS not in new:
        raise InputError(f"geometry.new_cells: {path} has no layer called Ms. {remedy}")
    known = pd.Series(np.arange(len(new.var)), new.var.index)
    columns = known[~known.index.duplicated()].reindex(genes).to_numpy()
    shared = np.flatnonzero(np.isfinite(columns))
    if len(shared) < FEWEST_GENES:
        raise InputError(
            f"geometry.new_cells: {path} has {len(shared)} of the spline's genes, which look like "
            f"{', '.join(genes[:3])}, and {FEWEST_GENES} are needed. Name its genes in that way."
        )
    X = new.layer(Key.MS, columns[shared].astype(int))
    if not (np.isfinite(X).all() and X.any()):
        raise InputError(f"geometry.new_cells: the layer Ms of {path} is empty or has NaN values.")
    V = np.full_like(X, np.nan)
    if Key.VELOCITY in new:
        V = new.layer(Key.VELOCITY, columns[shared].astype(int))
    return new.obs.index, shared, X, V
