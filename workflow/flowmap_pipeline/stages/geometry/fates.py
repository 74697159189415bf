"""CellRank's absorption scores for the places where the flow ends."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from scipy import sparse

from flowmap_core.maths.graph import neighbour_matrix
from flowmap_core.maths.transitions import transition_scores
from flowmap_core.plots import geometry as plots
from flowmap_core.result import Key, Table
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.stages.geometry.cohort import Cohort, Part, place
from flowmap_pipeline.stages.geometry.fixed_points import STABLE
from flowmap_pipeline.stages.refit_velocities.reading import flow_calibration, flow_velocities
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import itemised

TERMINAL_CELLS = 30
LATE = 0.5  # in pseudotime
LEAK = 1e-7  # at each step: far too little to matter to a walk that is getting anywhere
DENSE_CELLS = 4000  # CellRank's direct solver makes the chain a dense matrix
TAUS = {"score": 1.0, "half_tau": 0.5, "double_tau": 2.0}


def geometry_fates(data: Steps, step: Step, *, seed: int, fates: list[str]) -> None:
    cohort = Cohort(data)
    tau, named = float(data[Key.TAU]), fates
    scores: dict[tuple[str, str], np.ndarray] = {}
    pseudotimes = cohort.data[Table.PSEUDOTIME_CELLS]["pseudotime"].to_numpy()
    chain = flow_scores(data, tau, seed)
    for part in cohort.parts:
        times = pseudotimes[part.cells]
        states = named_states(part, times, named) if named else found_states(cohort, part, times)
        if not states:
            continue
        T = chain[part.cells][:, part.cells]
        for variant, factor in TAUS.items():
            result = absorption_scores(with_tau(T, factor), list(states.values()))
            for fate, column in zip(states, result.T, strict=True):
                whole = scores.setdefault((fate, variant), np.full(len(cohort.Z), np.nan))
                whole[part.cells] = column
    fates = list(dict.fromkeys(fate for fate, _ in scores))
    table = step[Table.FATES] = fate_table(cohort, scores, fates, tau)
    values = pd.DataFrame({f"to {f}": scores[f, "score"] for f in fates}, range(len(cohort.Z)))
    step[Table.FATE_CELLS] = cohort.per_cell(values)
    summary = "No terminal state was found. To score fates, set geometry.fates."
    if fates:
        ends = [place(row) for _, row in table[table["cluster"] == table["fate"]].iterrows()]
        moved = table[["half_tau", "double_tau"]].sub(table["score"], axis=0).abs().max()
        summary = (
            f"Terminal states: {itemised(ends)}. These scores are for tau = {tau:g}. A cluster's "
            f"mean score moves by up to {moved.iloc[0]:.2f} at half of that, and by up to "
            f"{moved.iloc[1]:.2f} at twice it."
        )
        summary += " With one terminal state, the scores tell no cells apart." * (len(fates) == 1)
    cohort.describe(
        step,
        "Fate scores",
        summary,
        "CellRank computes where a random walk along the flow is absorbed. That chain is not "
        "calibrated, so the scores rank a cell's fates and are not probabilities of its future. "
        "Small dots have no supported flow, and grey ones have no score.",
    )


def draw(adata: AnnData) -> Figure:
    return plots.cell_maps(adata, Table.FATE_CELLS.of(adata).filter(regex="^to "), (0, 1))


def flow_scores(data: Steps, tau: float, seed: int) -> sparse.csr_matrix:
    """Transition scores of the velocities behind the arrows, with the genes weighted as there."""
    X, V = data.layer(Key.MS), flow_velocities(data)
    calibration = flow_calibration(data, V, seed)
    X *= np.sqrt(calibration.weights)
    V *= np.sqrt(calibration.weights) * calibration.rates
    return transition_scores(X, V, data[Key.GRAPH], tau=tau).scores


def found_states(cohort: Cohort, part: Part, times: np.ndarray) -> dict[str, np.ndarray]:
    """The cells around each stable point that attracts the flow, gathered by cluster."""
    points = cohort.data[Table.FIXED_POINTS]
    chosen = (points["role"] == "attracts") & (points["stability"] >= STABLE)
    states = {}
    for name, rows in points[chosen & (points["condition"] == part.condition)].groupby("cluster"):
        count = min(TERMINAL_CELLS, len(part.cells) // 10)
        cells = np.unique(part.nearby(rows.filter(like="umap_").to_numpy(), count))
        # Noise makes sinks among resting progenitors, and such a one would swallow their walks.
        if rows["supported"].any() or np.median(times[cells]) >= LATE:
            states[name] = cells
    return states


def named_states(part: Part, times: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The cells of each named cluster that are latest in pseudotime."""
    clusters = part.labels["cluster"]
    if unknown := [name for name in names if name not in clusters.cat.categories]:
        raise InputError(
            f"geometry.fates: no cluster is called {unknown[0]}. The clusters are "
            f"{', '.join(clusters.cat.categories)}."
        )
    order = np.argsort(-times)
    states = {name: order[clusters.to_numpy()[order] == name][:TERMINAL_CELLS] for name in names}
    return {name: cells for name, cells in states.items() if len(cells)}


def with_tau(T: sparse.csr_matrix, factor: float) -> sparse.csr_matrix:
    """The scores at `factor` times tau: a softmax's temperature acts as a power."""
    return stochastic(T.power(1 / factor))


def stochastic(T: Any) -> sparse.csr_matrix:
    return sparse.csr_matrix(sparse.diags(1 / np.asarray(T.sum(1)).ravel()) @ T)


def absorption_scores(T: sparse.csr_matrix, states: Sequence[np.ndarray]) -> np.ndarray:
    """(n, states) CellRank's scores. A row sums to under 1 if walks get trapped elsewhere.

    CellRank refuses a chain with a trap, and a score that rounding has made negative. So every
    cell leaks equally to each state and to one extra state, whose score is then subtracted.
    """
    import cellrank  # slow to import, and in no other analysis's environment

    cells, names = T.shape[0], [f"state{number}" for number in range(len(states) + 1)]
    owner = np.full(cells + 1, -1)
    for number, members in enumerate([*states, np.array([cells])]):
        owner[members] = number
    exits = np.tile([np.argmax(owner == n) for n in range(len(names))], (cells + 1, 1))
    leaks = neighbour_matrix(exits, np.full(exits.shape, LEAK), cells + 1)
    chain = stochastic(sparse.block_diag([T, [[1.0]]]) + leaks)
    adata = AnnData(sparse.csr_matrix((cells + 1, 1), dtype=np.float32))
    estimator = cellrank.estimators.GPCCA(cellrank.kernels.PrecomputedKernel(chain, adata=adata))
    labels = pd.Series(pd.Categorical.from_codes(owner, names), adata.obs_names)
    estimator.set_terminal_states(labels)
    # The GMRES family, which CellRank prefers, stalls on chains with traps.
    solver = "direct" if cells <= DENSE_CELLS else "bicgstab"
    options = {"use_petsc": False, "n_jobs": 1, "show_progress_bar": False}
    estimator.compute_fate_probabilities(solver=solver, tol=1e-10, **options)
    scores = np.asarray(estimator.fate_probabilities[names].X)[:-1]
    return (scores[:, :-1] - scores[:, -1:]).clip(0)


def fate_table(
    cohort: Cohort, scores: Mapping[tuple[str, str], np.ndarray], fates: list[str], tau: float
) -> pd.DataFrame:
    """Each cluster's mean score for each fate, at each tau."""
    tables = []
    for fate in fates or [""]:  # without fates, only the columns are left
        columns = {variant: scores.get((fate, variant), np.nan) for variant in TAUS}
        table = cohort.per_cluster(pd.DataFrame(columns, range(len(cohort.Z))), "mean")
        table.insert(4, "fate", fate)
        tables.append(table.assign(tau=tau))
    return pd.concat(tables).dropna(subset="score")
