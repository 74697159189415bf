"""Least-action paths between clusters or cells, and the genes along them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from scipy.sparse.csgraph import connected_components, laplacian

from flowmap_core.geometry.paths import SEGMENTS, Path, edge_costs, least_action_path
from flowmap_core.maths.arrays import ratio
from flowmap_core.plots import geometry as plots
from flowmap_core.result import Key, Table
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.gene_lists import match_genes
from flowmap_pipeline.stages.geometry.cohort import Cohort, Part, place
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import itemised

MOST_TARGETS = 4
COSTS = ["action", "reverse_action", "opposition", "reverse_opposition", "length", "time"]
BLANK: dict[str, Any] = dict.fromkeys(COSTS, np.nan) | {"converged": False, "on_data": np.nan}
BLANK |= {"supported": False, "supported_share": np.nan, "clusters": "", "note": ""}
PROFILE = [f"step_{number}" for number in range(SEGMENTS + 1)]


def geometry_paths(data: Steps, step: Step, *, paths: list[list[str]]) -> None:
    cohort = Cohort(data)
    pairs = paths or default_pairs(
        cohort.data[Table.CLUSTER_FLOWS], cohort.data[Table.CLUSTER_EVIDENCE]
    )
    require_names(cohort, [name for pair in pairs for name in pair])
    rows, tracks, nearby = [], [], []
    for part, flow in cohort.flows():
        costs = edge_costs(flow, cohort.graph(part))
        for source, target in dict.fromkeys(map(tuple, pairs)):
            names = {"path": f"{source} to {target}", "source": source, "target": target}
            rows.append(row := names | {"condition": part.condition} | BLANK)
            start, end = central_cell(part, source), central_cell(part, target)
            if start is None or end is None:
                row["note"] = f"{source if start is None else target} is not in this condition"
                continue
            path = least_action_path(flow, costs, start, end)
            reverse = least_action_path(flow, costs, end, start)
            if path is None or reverse is None:
                row["note"] = "no route through the neighbour graph leads from one to the other"
                continue
            tracks.append(track := track_table(part, row["path"], path.points, path.times))
            nearby.append(part.cells[part.nearby(path.points)])
            row |= path_row(path, reverse, track)
            row["on_data"] = flow.outline.covers(path.points).mean()
    columns = ["path", "source", "target", "condition", *BLANK]
    table = step[Table.PATHS] = pd.DataFrame(rows, columns=columns)
    empty = track_table(cohort.parts[0], "", cohort.Z[:0], np.zeros(0))
    step[Table.PATH_POINTS] = pd.concat(tracks or [empty])
    step[Table.PATH_GENES] = gene_profiles(cohort, table[table["note"] == ""], nearby)
    cohort.describe(
        step,
        "Least-action paths",
        itemised([sentence(row) for row in rows]) + "."
        if rows
        else "No cluster feeds another, so no path was chosen. Name some in geometry.paths.",
        "The action is the cost of departing from the flow, so a path that follows it costs "
        "next to nothing and its reverse costs more. It is no probability, and times have no "
        "unit. Dotted stretches have no supported flow. Each heat map shows the genes that change "
        "most among the cells beside the path, from their lowest to their highest level.",
    )


def draw(adata: AnnData) -> Figure:
    asked = match_genes(adata.var, list(Key.PARAMETERS.of(adata)["figures"]["genes"]))[0]
    tables = Table.PATH_POINTS.of(adata), Table.PATH_GENES.of(adata)
    return plots.paths(adata, *tables, list(adata.var_names[asked]))


def default_pairs(flows: pd.DataFrame, evidence: pd.DataFrame) -> list[tuple[str, str]]:
    """Paths to the clusters that get much more flow than they give, from the furthest upstream.

    A cluster at rest can seem to lie upstream, so a path starts in supported flow if it can.
    """
    flows = flows[(flows["space"] == "embedding") & (flows["source"] != flows["target"])]
    pairs = []
    for condition, rows in flows.groupby("condition"):
        names, ends = np.unique(rows[["source", "target"]].to_numpy(str), return_inverse=True)
        amount = np.zeros((len(names), len(names)))
        amount[tuple(ends.reshape(-1, 2).T)] = rows["score"] * rows["cells"]
        traffic, gain = amount + amount.T, amount.sum(0) - amount.sum(1)
        depth = np.linalg.lstsq(laplacian(traffic), gain)[0]
        balance, island = ratio(gain, traffic.sum(0)), connected_components(traffic > 0)[1]
        supported = evidence["cluster"][
            evidence["supported"] & (evidence["condition"] == condition)
        ]
        for target in np.argsort(-balance)[:MOST_TARGETS]:
            source = np.lexsort([depth, ~np.isin(names, supported), island != island[target]])[0]
            if balance[target] > balance.max() / 2 and source != target:
                pairs.append((str(names[source]), str(names[target])))
    # Every condition gets the same paths, so that they can be compared.
    return sorted(pair for pair, _ in Counter(pairs).most_common(MOST_TARGETS))


def require_names(cohort: Cohort, names: Sequence[str]) -> None:
    clusters, cells = cohort.labels["cluster"].cat.categories, cohort.labels.index
    if unknown := [name for name in names if name not in clusters and name not in cells]:
        raise InputError(
            f"geometry.paths: no cluster or cell is called {unknown[0]}. The clusters are "
            f"{', '.join(clusters)}, and the cells have names like {cells[0]}."
        )


def central_cell(part: Part, name: str) -> int | None:
    """The cell of that name, or the one nearest to the middle of that cluster."""
    clusters = part.labels["cluster"]
    rows = np.flatnonzero((clusters if name in clusters.cat.categories else clusters.index) == name)
    if not len(rows):
        return None
    return rows[np.linalg.norm(part.Z[rows] - part.Z[rows].mean(0), axis=1).argmin()]


def track_table(part: Part, name: str, points: np.ndarray, times: np.ndarray) -> pd.DataFrame:
    steps = pd.DataFrame({"path": name, "step": np.arange(len(points)), "time": times})
    return steps.join(part.describe(points))


def path_row(path: Path, reverse: Path, track: pd.DataFrame) -> dict[str, Any]:
    costs = [path.action, reverse.action, path.opposition, reverse.opposition]
    return dict(zip(COSTS, [*costs, path.length, path.times[-1]], strict=True)) | {
        "converged": path.converged and reverse.converged,
        "supported": track["supported"].all(),
        "supported_share": track["supported"].mean(),
        "clusters": " > ".join(name for name, _ in groupby(track["cluster"])),
    }


def gene_profiles(cohort: Cohort, paths: pd.DataFrame, nearby: list[np.ndarray]) -> pd.DataFrame:
    """Every gene's mean among the cells beside each point. The spline has only velocity genes."""
    genes, cells = cohort.data.var.index, np.unique(nearby).astype(int)
    Ms = cohort.data.layer(Key.MS, np.arange(len(genes)), cells)
    levels = np.reshape(
        [Ms[np.searchsorted(cells, near)].mean(1).T for near in nearby], (-1, len(PROFILE))
    )
    centred = levels - levels.mean(1, keepdims=True)
    ramp = np.linspace(-1, 1, len(PROFILE))
    table = paths.loc[paths.index.repeat(len(genes)), ["path", "condition", "supported"]].assign(
        gene=np.tile(genes, len(paths)),
        change=levels[:, -1] - levels[:, 0],
        trend=ratio(centred @ ramp, np.linalg.norm(centred, axis=1) * np.linalg.norm(ramp)),
        variation=np.log1p(levels.clip(0)).std(1),
    )
    return table.reset_index(drop=True).join(pd.DataFrame(levels, columns=PROFILE))


def sentence(row: Mapping[str, Any]) -> str:
    if row["note"]:
        return f"{row['path']} has no path, because {row['note']}"
    # A path is often supported in part, and the share says more than a plain mark.
    name = place({**row, "supported": True}, "path")
    doubts = "" if row["supported"] else f", supported over {row['supported_share']:.0%} of it"
    doubts += "" if row["converged"] else ", not converged"
    return f"{name}: action {row['action']:.3g}, reverse {row['reverse_action']:.3g}{doubts}"
