"""CellRank's absorption scores for the places where the flow ends."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from scipy import sparse

from flowmap_core.maths.groups import conditions
from flowmap_core.maths.transitions import transition_scores
from flowmap_core.result import Key, Table
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.stages.geometry import plots
from flowmap_pipeline.stages.geometry.cohort import Cohort, place
from flowmap_pipeline.stages.geometry.fate_genes import Branch, fate_genes
from flowmap_pipeline.stages.geometry.tree import Tree
from flowmap_pipeline.stages.refit_velocities.reading import flow_calibration, flow_velocities
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import groups, itemised, listed

TERMINAL_SHARE, GATHERING_STEPS = 0.3, 10  # of a fate's cells; and the walk that picks them
# A walk ends at a terminal cell only this often, so that flow can carry it on through a small
# cluster, and no cell scores 1 merely by having been called terminal.
STOPPING = 0.1
LEAK = 1e-7  # at each step: far too little to matter to a walk that is getting anywhere
DENSE_CELLS = 4000  # CellRank's direct solver makes the chain a dense matrix
TAUS = {"score": 1.0, "half_tau": 0.5, "double_tau": 2.0}
NAMED_GENES, REACHING = 5, 0.5


def geometry_fates(data: Steps, step: Step, *, seed: int, fates: list[str]) -> None:
    cohort, tree, tau = Cohort(data), Tree.of(data), float(data[Key.TAU])
    if unknown := [name for name in fates if name not in tree.names]:
        raise InputError(
            f"geometry.fates: no cluster is called {unknown[0]}. The clusters are "
            f"{', '.join(tree.names)}."
        )
    grounds = dict.fromkeys(fates, "geometry.fates") or tree.fates()
    names = list(grounds)
    scores = {variant: np.full((len(cohort.Z), len(names)), np.nan) for variant in TAUS}
    if len(names) > 1:
        chain = flow_scores(data, tau, seed)
        for part in cohort.parts:
            members = np.array([part.labels["cluster"] == name for name in names])
            # A condition with one of the fates has no choice to score, just as a cohort would not.
            if (present := members.any(1)).sum() > 1:
                T = chain[part.cells][:, part.cells]
                ends = np.column_stack([terminal_cells(T, member) for member in members[present]])
                for variant, factor in TAUS.items():
                    found = absorption_scores(with_tau(T, factor), STOPPING * ends)
                    scores[variant][np.ix_(part.cells, present)] = found
        step[Key.FATE_SCORES] = scores["score"].astype(np.float32)
        step[Key.FATE_NAMES] = np.array(names, object)
    table = step[Table.FATES] = fate_table(cohort, scores, grounds, tau)
    # In a file, a slash in a column's name would make it a folder.
    values = pd.DataFrame(scores["score"], columns=[f"to {n.replace('/', '|')}" for n in names])
    step[Table.FATE_CELLS] = cohort.per_cell(values.dropna(axis=1, how="all"))
    branches = [branch(data, tree, names, scores["score"], name) for name in names]
    genes, step[Table.FATE_TRENDS] = fate_genes(data, branches)
    step[Table.FATE_GENES] = genes
    cohort.describe(
        step,
        "Fate scores and genes",
        summary(table, genes, grounds),
        "A fate is a cluster that the flow leads to and does not leave. CellRank computes where a "
        "random walk along the flow ends. That walk is not calibrated, so the scores rank a cell's "
        "fates and are not probabilities of its future. Grey cells have no score. Each heat map "
        "follows a fate's best genes along pseudotime, from their lowest to their highest level. "
        "They go with the fate, which does not show that they cause it.",
    )


def draw(adata: AnnData) -> Figure:
    return plots.fates(adata, Table.FATE_GENES.of(adata), Table.FATE_TRENDS.of(adata))


def summary(table: pd.DataFrame, genes: pd.DataFrame, grounds: Mapping[str, str]) -> str:
    if not grounds:
        return "The flow ends in no cluster, so no fate was found. Name some in geometry.fates."
    leaders = genes[genes["rank"] <= NAMED_GENES].groupby("fate")["gene"].agg(", ".join)
    named = itemised([f"{fate} ({leaders.get(fate, 'no genes')})" for fate in grounds])
    if table["score"].isna().all():
        return (
            f"The cells have no choice of fate, so none is scored. The flow ends in {named}, with "
            "the genes that rise most steadily on the way."
        )
    moved = table[["half_tau", "double_tau"]].sub(table["score"], axis=0).abs().max(axis=None)
    text = f"There are {len(grounds)} fates, here with their leading genes: {named}."
    if unstated := [fate for fate, why in grounds.items() if why == "field"]:
        text += f" No stated transition leads into {listed(unstated)}: only the arrows do."
    text += "".join(f" {sentence}" for sentence in doubts(table))
    return f"{text} Halving or doubling tau moves a cluster's mean score by up to {moved:.2f}."


def doubts(table: pd.DataFrame) -> Iterator[str]:
    """Sentences on the fates that cells pass through, and on cells that rest or reach no fate."""
    table = table.dropna(subset="score")
    best = table.loc[table.groupby(["cluster", "condition"])["score"].idxmax()]
    best = best[best["cluster"].isin(table["fate"]) & (best["cluster"] != best["fate"])]
    if passed := [
        f"{place({**row, 'supported': True})} to {row['fate']}" for _, row in best.iterrows()
    ]:
        yield f"These may be stages and not ends, as most walks go on: {itemised(passed)}."
    resting = table[~table["supported"] & ~table["cluster"].isin(table["fate"])]
    if len(resting := resting.drop_duplicates(["cluster", "condition"])):
        yield f"Do not interpret the scores in {groups(resting)}, where no flow is supported."
    totals = table.groupby(["cluster", "condition"], as_index=False)["score"].sum()
    if len(stuck := totals[totals["score"] < REACHING]):
        yield f"Most walks from {groups(stuck)} reach no fate: the flow stalls, or ends elsewhere."


def terminal_cells(T: sparse.csr_matrix, member: np.ndarray) -> np.ndarray:
    """A mask of the cells of one cluster at which the walks that stay in it gather.

    Not its latest in pseudotime: those change with the UMAP, and the walks may pass them by.
    """
    cells = np.flatnonzero(member)
    back, share = T[cells][:, cells].T, np.ones(len(cells))
    for _ in range(GATHERING_STEPS):
        share = back @ share
    terminal = np.zeros(len(member), bool)
    terminal[cells[np.argsort(-share)[: math.ceil(TERMINAL_SHARE * len(cells))]]] = True
    return terminal


def branch(data: Steps, tree: Tree, fates: list[str], scores: np.ndarray, fate: str) -> Branch:
    """Genes are ranked by a fate's score where it has a rival, and otherwise by pseudotime."""
    clusters, score = data.obs["clusters"], scores[:, fates.index(fate)]
    family, upstream = tree.family(fate), tree.upstream(fate)
    on_way = clusters.isin(upstream if len(upstream) > 1 else family.difference(fates)).to_numpy()
    on_way = on_way | (clusters == fate).to_numpy()
    rivals = list(family.intersection(fates))
    if len(rivals) > 1 and np.isfinite(score).any():
        # Over all cells, the progenitors lend their genes to the largest fate. Without them, the
        # earliest fate gets those genes. So a gene must go with its fate in both sets of cells.
        deciding = family.difference(tree.trunk(rivals)).union(rivals)
        signals = [np.where(clusters.isin(some), score, np.nan) for some in (family, deciding)]
        return Branch(fate, signals, "fate score", on_way * np.nan_to_num(score))
    return Branch(
        fate, [np.where(on_way, data[Key.PSEUDOTIME], np.nan)], "pseudotime", on_way * 1.0
    )


def flow_scores(data: Steps, tau: float, seed: int) -> sparse.csr_matrix:
    """Transition scores of the velocities behind the arrows, with the genes weighted as there.

    A cluster at rest has only noise to follow, which could make a stall look like a change of
    fate. So there the neighbours score alike, unless a stated transition leads into it.
    """
    X, V = data.layer(Key.MS), flow_velocities(data)
    calibration = flow_calibration(data, V, seed)
    X *= np.sqrt(calibration.weights)
    V *= np.sqrt(calibration.weights) * calibration.rates
    stated = data[Table.LINEAGE].query("supported")
    places = pd.MultiIndex.from_arrays([conditions(data.obs), data.obs["clusters"]])
    entered = places.isin(list(zip(stated["condition"], stated["target"], strict=True)))
    V[~(data[Key.SUPPORTED].to_numpy() | entered)] = 0
    return transition_scores(X, V, data[Key.GRAPH], tau=tau).scores


def with_tau(T: sparse.csr_matrix, factor: float) -> sparse.csr_matrix:
    """The scores at `factor` times tau: a softmax's temperature acts as a power."""
    return stochastic(T.power(1 / factor))


def stochastic(T: Any) -> sparse.csr_matrix:
    return sparse.csr_matrix(sparse.diags(1 / np.asarray(T.sum(1)).ravel()) @ T)


def absorption_scores(T: sparse.csr_matrix, stopping: np.ndarray) -> np.ndarray:
    """CellRank's scores, from the (n, fates) share of walks that end at each cell in each fate.

    A row sums to under 1 if walks get trapped elsewhere. CellRank refuses a chain with a trap, and
    a score that rounding has made negative. So every cell leaks equally to each fate and to one
    extra state, whose score is then subtracted.
    """
    import cellrank  # slow to import, and in no other analysis's environment

    cells, names = T.shape[0], [f"state{number}" for number in range(stopping.shape[1] + 1)]
    exits = sparse.csr_matrix(np.pad(stopping, [(0, 0), (0, 1)]) + LEAK)
    onward = sparse.diags(1 - stopping.sum(1)) @ T
    chain = stochastic(sparse.bmat([[onward, exits], [None, sparse.identity(len(names))]]))
    adata = AnnData(sparse.csr_matrix((chain.shape[0], 1), dtype=np.float32))
    estimator = cellrank.estimators.GPCCA(cellrank.kernels.PrecomputedKernel(chain, adata=adata))
    owner = np.arange(-cells, len(names)).clip(-1)
    labels = pd.Series(pd.Categorical.from_codes(owner, names), adata.obs_names)
    estimator.set_terminal_states(labels)
    # The GMRES family, which CellRank prefers, stalls on chains with traps.
    solver = "direct" if cells <= DENSE_CELLS else "bicgstab"
    options = {"use_petsc": False, "n_jobs": 1, "show_progress_bar": False}
    estimator.compute_fate_probabilities(solver=solver, tol=1e-10, **options)
    scores = np.asarray(estimator.fate_probabilities[names].X)[:cells]
    return (scores[:, :-1] - scores[:, -1:]).clip(0)


def fate_table(
    cohort: Cohort, scores: Mapping[str, np.ndarray], grounds: Mapping[str, str], tau: float
) -> pd.DataFrame:
    """Each cluster's mean score for each fate, at each tau. A fate's own row needs no score."""
    tables = []
    for number, fate in enumerate(grounds or [""]):  # without fates, only the columns are left
        columns = {tau: values[:, number] if fate else np.nan for tau, values in scores.items()}
        table = cohort.per_cluster(pd.DataFrame(columns, range(len(cohort.Z))), "mean")
        table.insert(4, "fate", fate)
        tables.append(table.assign(tau=tau, found_by=grounds.get(fate, "")))
    table = pd.concat(tables, ignore_index=True)
    return table[table["score"].notna() | (table["cluster"] == table["fate"])]
