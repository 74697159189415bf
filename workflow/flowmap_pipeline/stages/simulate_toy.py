"""Spliced and unspliced counts from known kinetics, for the toy cohort, tests and benchmarks.

A gene follows du/dt = alpha(t) - beta u and ds/dt = beta u - gamma s. Transcription switches on
and off, so the solution is a sum of responses to steps, in closed form.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from flowmap_core.maths.arrays import blocks

Shape = Literal["line", "cycle", "fork"]

HOURS, FORK, TIME_POINTS = 24.0, 0.45, 600
# Each lineage's stages, in order, with the share of the time at which each begins.
STAGES: dict[Shape, list[dict[str, float]]] = {
    "line": [{"Early": 0, "Middle": 0.25, "Late": 0.5, "Mature": 0.75}],
    "cycle": [{"Phase 1": 0, "Phase 2": 0.25, "Phase 3": 0.5, "Phase 4": 0.75}],
    "fork": [
        {"Progenitor": 0, "Precursor": 0.22, f"Early {fate}": FORK, f"Late {fate}": 0.72}
        for fate in "AB"
    ],
}


@dataclass(frozen=True)
class Tissue:
    """Expected counts, each (lineage, time point, gene). `resting` is unspliced with no flow."""

    shape: Shape
    spliced: np.ndarray
    unspliced: np.ndarray
    resting: np.ndarray


def make_tissue(shape: Shape, *, genes: int, depth: float, seed: int) -> Tissue:
    """Draw each gene's kinetics. `depth` is the mean number of spliced counts in a cell."""
    rng = np.random.default_rng([seed, 0])
    beta = rng.uniform(1.2, 3.0, genes)
    gamma = rng.uniform(0.25, 0.8, genes)
    on = rng.uniform(0 if shape == "cycle" else -0.35, 1 if shape == "cycle" else 0.9, genes)
    off = on + rng.uniform(0.2, 0.6 if shape == "cycle" else 0.9, genes)
    lineages = len(STAGES[shape])
    active = (on < FORK) | (rng.integers(lineages, size=genes) == np.arange(lineages)[:, None])
    induction = (active * (rng.random(genes) < 0.5) * rng.uniform(4, 20, genes))[:, None]

    def after_step(start: np.ndarray) -> np.ndarray:
        """Unspliced and spliced, as shares of their steady states, after a step at `start`."""
        hours = HOURS * (np.linspace(0, 1, TIME_POINTS)[:, None] - start).clip(0)
        fast, slow = np.exp(-beta * hours), np.exp(-gamma * hours)
        return np.array([1 - fast, 1 - (beta * slow - gamma * fast) / (beta - gamma)])

    laps = range(3) if shape == "cycle" else range(1)
    u, s = np.sum([after_step(on - lap) - after_step(off - lap) for lap in laps], axis=0)
    u, s = 1 + induction * u, 1 + induction * s
    level = rng.lognormal(0, 1.1, genes) / s.mean((0, 1))
    level *= depth / (s.mean((0, 1)) @ level)
    return Tissue(shape, s * level, u * level * gamma / beta, s * level * gamma / beta)


def draw_cells(
    tissue: Tissue,
    cells: int,
    *,
    seed: int,
    stalled: tuple[str, ...] | bool = (),
    dispersion: float = 0.0,
    batch_effect: float = 0.0,
) -> AnnData:
    """Sample cells evenly in time.

    Parameters
    ----------
    stalled
        Stages whose cells are at steady state, and so have no flow. True means all of them.
    dispersion
        Negative-binomial overdispersion. At 0, counts are Poisson.
    batch_effect
        Standard deviation of a log factor on each gene, shared by the cells of this draw.
    """
    rng = np.random.default_rng([seed, 1])
    lineages, _, genes = tissue.spliced.shape
    lineage, point = rng.integers(lineages, size=cells), rng.integers(TIME_POINTS, size=cells)
    time = point / (TIME_POINTS - 1)
    stages = STAGES[tissue.shape]
    stage = np.searchsorted(list(stages[0].values()), time, "right") - 1
    labels = np.array([list(names) for names in stages])[lineage, stage]
    still = np.full(cells, stalled) if isinstance(stalled, bool) else np.isin(labels, stalled)
    size, batch = rng.lognormal(0, 0.3, (cells, 1)), rng.lognormal(0, batch_effect, genes)

    def count(expected: np.ndarray, rows: slice) -> sparse.csr_matrix:
        expected = expected * size[rows] * batch
        if dispersion:
            expected *= rng.gamma(1 / dispersion, dispersion, expected.shape)
        return sparse.csr_matrix(rng.poisson(expected), dtype=np.float32)

    spliced, unspliced = [], []
    for rows in blocks(cells):
        at = lineage[rows], point[rows]
        spliced.append(count(tissue.spliced[at], rows))
        nascent = np.where(still[rows, None], tissue.resting[at], tissue.unspliced[at])
        unspliced.append(count(nascent, rows))
    order = list(dict.fromkeys(name for names in stages for name in names))
    truth = {"clusters": pd.Categorical(labels, order), "true_time": time, "lineage": lineage}
    return AnnData(
        obs=pd.DataFrame(truth, index=[f"cell{number}" for number in range(cells)]),
        var=pd.DataFrame(index=[f"gene{number}" for number in range(genes)]),
        layers={"spliced": sparse.vstack(spliced), "unspliced": sparse.vstack(unspliced)},
    )


def toy_sample(number: int, *, treated: bool, seed: int) -> AnnData:
    """One sample of the toy cohort: a fork, on which treatment stops the flow towards fate B."""
    tissue = make_tissue("fork", genes=300, depth=2500, seed=seed)
    stalled = ("Early B", "Late B") if treated else ()
    return draw_cells(tissue, 300, seed=1000 * seed + number, stalled=stalled, batch_effect=0.05)
