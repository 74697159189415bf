"""The transition step: scores in each space, their diagnostics, and flows between clusters."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.keys import SPACES, cell_groups, conditions, diagnostic
from flowmap_core.maths import pca
from flowmap_core.maths.arrays import capped_sample, ratio
from flowmap_core.maths.transitions import Edges, Rule, cluster_flows, measure_edges, score_edges
from flowmap_core.store import Steps, StepWriter

DESCRIPTIONS = {
    "genes": "layers Ms and velocity over the velocity genes, on their linear scale",
    "pca": "the same two layers, both multiplied by varm['flowmap_PCs']",
    "embedding": "obsm X_umap and velocity_umap",
}
MEASURES = ("best_cosine", "neighbours", "ties", "entropy")
FLAGS = ("zero_velocity", "unstable", "opposed", "isolated")
SAMPLED_CELLS = 10_000  # for the principal axes, and for comparing rules


def score_spaces(data: Steps, step: StepWriter, settings: Mapping[str, Any], threads: int) -> None:
    tau, expected = settings["transitions"]["tau"], settings["transitions"]["expected"]
    obs, graph = data.obs, data["obsp/connectivities"]
    some = capped_sample(len(obs), SAMPLED_CELLS, settings["seed"])
    flows, sample_flows, variants, boundaries, advantage = [], [], [], [], {}
    for space, X, V in coordinates(data, step, some):
        edges = measure_edges(X, V, graph, threads=threads)
        result = score_edges(edges, tau)
        step[f"obsp/T_fwd{SPACES[space]}"] = result.scores
        step[f"obsp/cosines{SPACES[space]}"] = result.cosines.astype(np.float32)
        step.obs |= {diagnostic(name, space): getattr(result, name) for name in MEASURES + FLAGS}
        uniform = edges.matrix(edges.scores("uniform", tau))
        flow = flow_table(result.scores, uniform, obs["clusters"].array, conditions(obs))
        flows.append(flow.rename(columns={"group": "condition"}).assign(space=space))
        flow = flow_table(result.scores, uniform, obs["clusters"].array, obs["sample"].array)
        sample_flows.append(flow.rename(columns={"group": "sample"}).assign(space=space))
        variants.append(compare_rules(edges.of_cells(some), tau).assign(space=space))
        boundaries.append(boundary_table(result.cosines, obs, expected).assign(space=space))
        if space != "pca":
            advantage[space] = (result.scores - uniform).astype(np.float32)
    agreement = row_cosines(advantage["genes"], advantage["embedding"])
    step.obs[diagnostic("space_agreement")] = agreement
    group, groups = cell_groups(obs)
    step.tables["space_agreement"] = groups.assign(
        agreement=pd.Series(agreement).groupby(group).mean()
    )
    step.tables["expected_transitions"] = pd.concat(boundaries)
    step.tables["cluster_flows"] = pd.concat(flows)
    step.tables["sample_flows"] = pd.concat(sample_flows)
    step.tables["transition_rules"] = pd.concat(variants)
    step.results |= {"tau": float(tau), "spaces": DESCRIPTIONS}


def coordinates(
    data: Steps, step: StepWriter, some: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each space's positions and velocities. Also stores the map into the PCA space."""
    X, V = data.layer("Ms"), data.layer("velocity")
    yield "genes", X, V
    # X_pca comes from log counts, so its axes are no linear map of these velocities.
    mean, axes = pca.principal_axes(X[some], min(X.shape[1], data.node("obsm/X_pca").shape[1]))
    X, V = pca.transform(X, axes, mean), pca.transform(V, axes)
    loadings = np.zeros((len(data.var), axes.shape[1]))
    loadings[data.var["velocity_genes"]] = axes
    step["varm/flowmap_PCs"] = loadings
    yield "pca", X, V
    yield "embedding", data["obsm/X_umap"].astype(np.float64), data["obsm/velocity_umap"]


def flow_table(
    scores: Any, uniform: Any, clusters: pd.Categorical, groups: pd.Categorical
) -> pd.DataFrame:
    """The mean score from each group's cells in one cluster to their neighbours in another."""
    count = len(clusters.categories)
    sources = groups.codes.astype(int) * count + clusters.codes
    flow, baseline = (cluster_flows(T, sources, clusters.codes) for T in (scores, uniform))
    source, target = np.nonzero(baseline)
    return pd.DataFrame(
        {
            "group": groups.categories[source // count],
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
