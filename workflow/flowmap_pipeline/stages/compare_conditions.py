"""Comparing flow between conditions and between replicates.

Smoothing makes neighbouring samples depend on each other, so these statistics use none: each
cell gives its own unspliced counts less the steady-state expectation from its own spliced counts.
The ratios behind that expectation are the cohort's, since ratios fitted apart would differ.
"""

from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.maths import replicates
from flowmap_core.maths.arrays import averager, blocks, capped_sample, ratio, unit
from flowmap_core.maths.field import calibrate
from flowmap_core.maths.groups import conditions
from flowmap_core.maths.projection import normal_equations
from flowmap_core.result import Key, Table
from flowmap_pipeline.estimators import ESTIMATORS
from flowmap_pipeline.stages.fit_spline import read_spline
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

FEWEST_CELLS = 10  # of one cluster in one replicate
COMPARISON = {
    **dict.fromkeys(["cluster", "condition_a", "condition_b"], str),
    **dict.fromkeys(["replicates_a", "replicates_b"], int),
    "paired": bool,
    **dict.fromkeys(["effect", "speed_a", "speed_b", "angle", "p_value", "q_value"], float),
    "note": str,
}


def compare_conditions(data: Steps, step: Step, *, seed: int) -> None:
    obs = data.obs
    design = pd.DataFrame({"condition": conditions(obs), "cluster": obs["clusters"].array})
    imported = not ESTIMATORS[data[Key.ESTIMATOR]].has_ratios
    lone = obs["sample"].nunique() == 1
    flows = np.zeros((len(obs), 1)) if lone else cell_flows(data, imported, seed)
    samples = summarise(flows, design.assign(replicate=obs["sample"].array))
    step[Table.SAMPLE_AGREEMENT] = agreement_table(samples, obs)
    # Samples of one donor in one condition are one replicate.
    units = (
        summarise(flows, design.assign(replicate=obs["donor"].array)) if "donor" in obs else samples
    )
    pooled = summarise(flows, design.assign(replicate=""), fewest=1)
    step[Table.CONDITION_COMPARISON] = comparison_table(units, pooled, testable=not imported)


def cell_flows(data: Steps, imported: bool, seed: int) -> np.ndarray:
    """(n, d) unsmoothed flow, in orthonormal axes of the tangent plane of each cell's cluster.

    The unit is the cluster's unspliced level, which makes clusters comparable.
    """
    spline, Z = read_spline(data), data[Key.EMBEDDING]
    clusters = data.obs["clusters"].cat.codes.to_numpy(int)
    means = averager(clusters, clusters.max() + 1).tocsc()
    gamma = 0 if imported else data[Key.RATIO][data[Key.VELOCITY_GENES]].to_numpy()

    def read(key: Key, cells: np.ndarray) -> np.ndarray:
        return data.layer(key, cells=cells)

    some = capped_sample(len(Z), 10_000, seed)
    Ms = read(Key.MS, some)
    scaling = calibrate(
        Ms, read(Key.VELOCITY, some) if imported else read(Key.MU, some) - gamma * Ms
    )
    pull, metric, level = np.empty(Z.shape), 0.0, 0.0
    for rows in blocks(len(Z), 2**14):
        cells = np.arange(rows.start, rows.stop)
        unspliced = read(Key.UNSPLICED, cells)
        V = read(Key.VELOCITY, cells) if imported else unspliced - gamma * read(Key.SPLICED, cells)
        G, pulls = normal_equations(spline, Z[rows], V, scaling.weights, scaling.rates[None])
        pull[rows] = pulls[:, 0]
        metric += means[:, rows] @ G.reshape(len(G), -1)
        level += means[:, rows] @ unspliced
    strength, axes = np.linalg.eigh(np.reshape(metric, (-1, Z.shape[1], Z.shape[1])))
    level = np.linalg.norm(level * scaling.rates * np.sqrt(scaling.weights), axis=1, keepdims=True)
    axes = axes * ratio(1, np.sqrt(strength.clip(0)) * level)[:, None]
    return np.einsum("nd,nde->ne", pull, axes[clusters])


def summarise(flows: np.ndarray, design: pd.DataFrame, fewest: int = FEWEST_CELLS) -> pd.DataFrame:
    """The "flow" of each replicate in each cluster, and its sampling "variance", by axis."""
    keys = [design[name] for name in ("cluster", "condition", "replicate")]
    groups = pd.DataFrame(flows).groupby(keys, observed=True)
    table = pd.concat({"flow": groups.mean(), "variance": groups.sem() ** 2}, axis=1)
    return table[groups.size() >= fewest]


def agreement_table(samples: pd.DataFrame, obs: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"sample": obs["sample"].array, "condition": conditions(obs)})
    table = table.drop_duplicates().astype(str).set_index("sample")
    table = table.assign(cosine=np.nan, distance=np.nan, odd_one_out=False)
    for _, rows in samples.groupby("condition", observed=True):
        wide = rows.droplevel("condition").unstack("cluster")
        results = replicates.agreement(wide["flow"].to_numpy(), wide["variance"].to_numpy())
        for name, values in zip(["cosine", "distance", "odd_one_out"], results, strict=True):
            table.loc[wide.index.astype(str), name] = values
    return table.reset_index()


def comparison_table(units: pd.DataFrame, pooled: pd.DataFrame, *, testable: bool) -> pd.DataFrame:
    """Where no replicate has enough cells of a cluster, the `pooled` cells give its effect."""
    sides = {
        key: part.droplevel(["cluster", "condition"])
        for table in (pooled, units)
        for key, part in table.groupby(["cluster", "condition"], observed=True)
    }
    clusters, names = pooled.index.levels[:2]
    rows: list[dict[str, Any]] = []
    tests = {}
    for cluster, (a, b) in product(clusters, combinations(names, 2)):
        row, test = contrast(*(sides.get((cluster, name), pooled[:0]) for name in (a, b)))
        if test and not testable:
            row["note"] = "imported velocities may have been smoothed across samples"
        elif test:
            tests[len(rows)] = test
        rows.append({"cluster": cluster, "condition_a": a, "condition_b": b, **row})
    table = pd.DataFrame(rows, columns=list(COMPARISON)).astype(COMPARISON)
    if tests:
        from scipy.stats import false_discovery_control  # slow to import, and only needed here

        p = replicates.moderated_p_values(*map(np.array, zip(*tests.values(), strict=True)))
        table.loc[list(tests), "p_value"] = p
        table.loc[list(tests), "q_value"] = false_discovery_control(p)
    return table


def contrast(a: pd.DataFrame, b: pd.DataFrame) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """One cluster in two conditions: its row of the table, and what its test needs, if any."""
    shared = [name for name in a.index if name in b.index]
    paired = len(shared) >= max(2, min(len(a), len(b)) / 2)
    if paired:
        a, b = a.loc[shared], b.loc[shared]
    row = {"replicates_a": len(a), "replicates_b": len(b), "paired": paired, "note": ""}
    if a.empty or b.empty:
        return row | {"note": "one of the conditions has no such cells"}, ()
    x, y = a["flow"].to_numpy(), b["flow"].to_numpy()
    first, second = x.mean(0), y.mean(0)
    row |= {
        "effect": np.linalg.norm(second - first),
        "speed_a": np.linalg.norm(first),
        "speed_b": np.linalg.norm(second),
        "angle": np.degrees(np.arccos((unit(first) @ unit(second)).clip(-1, 1))),
    }
    if min(len(a), len(b)) < 2:
        return row | {"note": "too few replicates for a test"}, ()
    if paired:
        freedom = len(x) - 1
        variance = (y - x).var(0, ddof=1) / len(x)
    else:
        freedom = len(x) + len(y) - 2
        variance = (x.var(0) * len(x) + y.var(0) * len(y)) / freedom * (1 / len(x) + 1 / len(y))
    floor = sum(part["variance"].to_numpy().mean(0) / len(part) for part in (a, b))
    return row, (second - first, variance, floor, freedom)
