"""The transition step: scores in each space, their diagnostics, and flows between clusters."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product, starmap
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.maths import pca
from flowmap_core.maths.arrays import capped_sample, ratio
from flowmap_core.maths.graph import group_totals
from flowmap_core.maths.groups import cell_groups, conditions
from flowmap_core.maths.transitions import Edges, Rule, measure_edges, score_edges
from flowmap_core.result import SCORE_MEASURES, SPACES, Key, Table
from flowmap_pipeline.settings.model import Transitions
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

SAMPLED_CELLS = 10_000  # for the principal axes, and for comparing rules


def score_transitions(
    data: Steps, step: Step, *, seed: int, transitions: Transitions, threads: int
) -> None:
    tau, expected = transitions.tau, transitions.expected
    obs = data.obs
    some = capped_sample(len(obs), SAMPLED_CELLS, seed)
    tables: dict[Table, list[pd.DataFrame]] = defaultdict(list)
    advantage = {}

    def score(space: str, edges: Edges) -> None:  # a function, so that its matrices are let go
        result = score_edges(edges, tau)
        scores = step[SPACES[space].scores] = result.scores
        step[SPACES[space].cosines] = result.cosines.astype(np.float32)
        for name in SCORE_MEASURES:
            step[SPACES[space].measure(name)] = getattr(result, name)
        found = {Table.EXPECTED_TRANSITIONS: boundary_table(result.cosines, obs, expected)}
        del result
        uniform = edges.matrix(edges.scores("uniform", tau))
        flows = partial(flow_table, scores, uniform, obs["clusters"].array)
        found[Table.CLUSTER_FLOWS] = flows(conditions(obs), "condition")
        found[Table.SAMPLE_FLOWS] = flows(obs["sample"].array, "sample")
        found[Table.TRANSITION_RULES] = compare_rules(edges.of_cells(some), tau)
        for table, rows in found.items():
            tables[table].append(rows.assign(space=space))
        if space != "pca":
            advantage[space] = (scores - uniform).astype(np.float32)

    list(starmap(score, measured_spaces(data, step, some, threads)))
    agreement = row_cosines(advantage["genes"], advantage["embedding"])
    step[Key.SPACE_AGREEMENT] = agreement
    group, groups = cell_groups(obs)
    step[Table.SPACE_AGREEMENT] = groups.assign(
        agreement=pd.Series(agreement).groupby(group).mean()
    )
    for table, parts in tables.items():
        step[table] = pd.concat(parts)
    step[Key.TAU] = tau
    step[Key.SPACES] = {name: space.description for name, space in SPACES.items()}


def measured_spaces(
    data: Steps, step: Step, some: np.ndarray, threads: int
) -> Iterator[tuple[str, Edges]]:
    """The steps to neighbours in each space. Also stores the map into the PCA space."""
    X, V = data.layers([Key.MS, Key.VELOCITY], threads=threads)
    measure = partial(measure_edges, graph=data[Key.GRAPH], threads=threads)
    in_genes = [measure(X, V)]  # scored only once the two large matrices have been let go
    # X_pca comes from log counts, so its axes are no linear map of these velocities.
    mean, axes = pca.principal_axes(X[some], min(X.shape[1], data.node(Key.PCA).shape[1]))
    X, V = pca.transform(X, axes, mean), pca.transform(V, axes)
    loadings = np.zeros((len(data.var), axes.shape[1]))
    loadings[data[Key.VELOCITY_GENES]] = axes
    step[Key.SCORE_AXES] = loadings
    yield "genes", in_genes.pop()
    yield "pca", measure(X, V)
    yield "embedding", measure(data[Key.EMBEDDING].astype(np.float64), data[Key.ARROWS])


def flow_table(
    scores: Any, uniform: Any, clusters: pd.Categorical, groups: pd.Categorical, name: str
) -> pd.DataFrame:
    """The mean score from each group's cells in one cluster to their neighbours in another."""
    count = len(clusters.categories)
    sources = groups.codes.astype(int) * count + clusters.codes
    flow, baseline = (
        ratio(group_totals(T, sources, clusters.codes), np.bincount(sources)[:, None])
        for T in (scores, uniform)
    )
    source, target = np.nonzero(baseline)
    return pd.DataFrame(
        {
            name: groups.categories[source // count],
            "source": clusters.categories[source % count],
            "target": clusters.categories[target],
            "cells": np.bincount(sources)[source],
            "score": flow[source, target],
            "uniform_score": baseline[source, target],
            "excess": (flow - baseline)[source, target],
        }
    )


def compare_rules(edges: Edges, tau: float) -> pd.DataFrame:
    """How the scores change at half and twice `tau`, and under the other rules."""
    variants: list[tuple[Rule, float]] = [("cosine", tau), ("cosine", tau / 2), ("cosine", 2 * tau)]
    variants += [("uniform", np.nan), ("distance", np.nan), ("dot", tau)]
    reference = edges.scores("cosine", tau)
    rows = []
    for rule, value in variants:
        scores = edges.scores(rule, value)
        per_cell = {
            "top_score": edges.per_cell(np.maximum, scores, 1.0),
            "entropy": edges.entropy(scores),
            "weighted_cosine": edges.per_cell(np.add, scores * np.nan_to_num(edges.cosines)),
            "score_moved": edges.per_cell(np.add, np.abs(scores - reference)) / 2,
        }
        rows.append({"rule": rule, "tau": value, **{k: v.mean() for k, v in per_cell.items()}})
    return pd.DataFrame(rows)


def row_cosines(first: Any, second: Any) -> np.ndarray:
    """The cosine between matching rows of two sparse matrices; NaN where one is empty."""
    pairs = [(first, second), (first, first), (second, second)]
    cross, left, right = (np.asarray(a.multiply(b).sum(1)).ravel() for a, b in pairs)
    return ratio(cross, np.sqrt(left * right), np.nan)


def boundary_table(
    cosines: Any, obs: pd.DataFrame, expected: Sequence[Sequence[str]]
) -> pd.DataFrame:
    """For each expected transition, the mean cosine of the steps from its source to its target."""
    labels, condition, rows = obs["clusters"], conditions(obs), []
    for (source, target), name in product(expected, condition.categories):
        steps = cosines[(labels == source).to_numpy() & (condition == name)]
        steps = steps[:, (labels == target).to_numpy()].tocoo()
        per_cell = pd.Series(steps.data).groupby(steps.row).mean().dropna()
        unknown = [label for label in (source, target) if label not in labels.cat.categories]
        note = f"no cluster is called {unknown[0]}" if unknown else ""
        note = note or ("" if len(per_cell) else "these clusters do not touch")
        rows.append((source, target, name, len(per_cell), per_cell.mean(), note))
    types = {"source": str, "target": str, "condition": str, "cells": int}
    types |= {"boundary_score": float, "note": str}
    return pd.DataFrame(rows, columns=list(types)).astype(types)
