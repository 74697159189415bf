"""The genes that go with each fate, and how they change on the way to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from flowmap_core.maths.arrays import blocks, ratio
from flowmap_core.maths.groups import conditions
from flowmap_core.result import Key
from flowmap_pipeline.store.layers import TILE_CELLS
from flowmap_pipeline.store.reading import Steps

LISTED_GENES, TRACED_GENES = 100, 20
BINS, FEWEST_CELLS = 20, 3  # along pseudotime, and in each bin
GENE_COLUMNS = ["fate", "gene", "rank", "correlation", "correlated_with", "onset", "peak"]
TREND_COLUMNS = ["fate", "gene", "condition", "pseudotime", "expression"]


@dataclass(frozen=True)
class Branch:
    """The way to one fate.

    Attributes
    ----------
    signals, measure
        What genes are correlated with, NaN in the cells that take no part, and its name. A gene is
        ranked by the least of its correlations.
    weights
        How far each cell is on this branch.
    """

    fate: str
    signals: list[np.ndarray]
    measure: str
    weights: np.ndarray


def fate_genes(data: Steps, branches: Sequence[Branch]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of each fate's genes, best first, and of the best ones' trends."""
    if not branches:
        return pd.DataFrame(columns=GENE_COLUMNS, dtype=float), pd.DataFrame(
            columns=TREND_COLUMNS, dtype=float
        )
    signals = pd.DataFrame(np.column_stack([each for b in branches for each in b.signals]))
    # Within conditions, or a gene that treatment raises would go with the fate that it favours.
    signals -= signals.groupby(conditions(data.obs).codes).transform("mean")
    starts = np.cumsum([0, *(len(branch.signals) for branch in branches[:-1])])
    found = np.minimum.reduceat(correlations(data, signals.to_numpy()), starts)
    bins = [pseudotime_bins(data, branch.weights) for branch in branches]
    totals = data.means(Key.MS, sparse.vstack([members for _, members in bins]))
    totals = totals.reshape(len(branches), -1, BINS, len(data.var))
    names, rankings, trends = conditions(data.obs).categories, [], []
    for branch, merit, (times, members), sums in zip(branches, found, bins, totals, strict=True):
        best = np.argsort(-merit, kind="stable")[: min(LISTED_GENES, (merit > 0).sum())]
        sums, weight = sums[..., best], np.asarray(members.sum(1)).reshape(-1, BINS, 1)
        filled = (members.getnnz(axis=1) >= FEWEST_CELLS).reshape(-1, BINS)
        known = filled.any(0) if filled.any() else weight.any(0).ravel()
        levels = ratio(sums.sum(0), weight.sum(0))[known]
        onset, peak = landmarks(levels)
        columns = branch.fate, data.var.index[best], np.arange(len(best)) + 1, merit[best]
        values = *columns, branch.measure, times[known][onset], times[known][peak]
        rankings.append(pd.DataFrame(dict(zip(GENE_COLUMNS, values, strict=True))))
        labels = [[branch.fate], data.var.index[best[:TRACED_GENES]], names, times]
        each = ratio(sums, weight * filled[..., None], np.nan)[..., :TRACED_GENES]
        trend = pd.MultiIndex.from_product(labels, names=TREND_COLUMNS[:-1]).to_frame(index=False)
        trends.append(trend.assign(expression=each.transpose(2, 0, 1).ravel()).dropna())
    return pd.concat(rankings), pd.concat(trends)


def correlations(data: Steps, signals: np.ndarray) -> np.ndarray:
    """(signals, genes) Pearson's r with log counts, as CellRank ranks its lineage drivers.

    Each of the (n, signals) columns has mean 0, and NaN in the cells that it leaves out.
    """
    used, signals = np.isfinite(signals), np.nan_to_num(signals)
    sums, squares, products = np.zeros((3, signals.shape[1], len(data.var)))
    counts = data.matrix(Key.SPLICED)
    for rows in blocks(len(signals), TILE_CELLS):
        X = counts[rows].astype(np.float64).log1p()
        sums += used[rows].T @ X
        squares += used[rows].T @ X.power(2)
        products += signals[rows].T @ X
    spread = (squares - ratio(sums**2, used.sum(0)[:, None])).clip(0)
    return ratio(products, np.sqrt(spread * (signals**2).sum(0)[:, None]))


def pseudotime_bins(data: Steps, weights: np.ndarray) -> tuple[np.ndarray, sparse.csr_matrix]:
    """The middles of a branch's bins, and its cells' weights in each condition's bins."""
    cells, condition = np.flatnonzero(weights > 0), conditions(data.obs)
    times = data[Key.PSEUDOTIME].to_numpy()[cells]
    edges = np.linspace(times.min(), times.max(), BINS + 1)
    rows = condition.codes[cells].astype(int) * BINS + np.digitize(times, edges[1:-1])
    shape = (len(condition.categories) * BINS, len(weights))
    return (edges[1:] + edges[:-1]) / 2, sparse.csr_matrix((weights[cells], (rows, cells)), shape)


def landmarks(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the row from which it stays over half way up to its peak, and that peak.

    >>> landmarks(np.array([[3.0, 0, 1, 3, 4, 2]]).T)
    (array([3]), array([4]))
    """
    peak, rows = levels.argmax(0), np.arange(len(levels))[:, None]
    low = (levels < (levels.min(0) + levels.max(0)) / 2) & (rows < peak)
    return np.where(low, rows, -1).max(0) + 1, peak
