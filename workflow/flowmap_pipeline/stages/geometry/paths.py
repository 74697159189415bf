"""Least-action paths between clusters or cells, and the genes along them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core.geometry.paths import SEGMENTS, Path, edge_costs, least_action_path
from flowmap_core.maths.arrays import ratio
from flowmap_core.result import Key, Table
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.gene_lists import match_genes
from flowmap_pipeline.stages.geometry import plots
from flowmap_pipeline.stages.geometry.cohort import Cohort, place
from flowmap_pipeline.stages.geometry.routes import Routes, central_cell
from flowmap_pipeline.stages.geometry.tree import Tree
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import itemised

MOST_TARGETS = 4
COSTS = ["action", "reverse_action", "opposition", "reverse_opposition", "length", "time"]
BLANK: dict[str, Any] = dict.fromkeys(COSTS, np.nan) | {"converged": False, "on_data": np.nan}
BLANK |= {"supported": False, "supported_share": np.nan, "clusters": "", "doubt": "", "note": ""}
PROFILE = [f"step_{number}" for number in range(SEGMENTS + 1)]


def geometry_paths(data: Steps, step: Step, *, paths: list[list[str]]) -> None:
    cohort = Cohort(data)
    pairs = paths or default_pairs(Tree.of(data), data.obs["clusters"].value_counts())
    require_names(cohort, [name for pair in pairs for name in pair])
    rows, tracks, nearby = [], [], []
    for part, flow in cohort.flows():
        costs = edge_costs(flow, cohort.graph(part))
        routes = Routes(part, flow.outline, data[Table.LINEAGE])
        for source, target in dict.fromkeys(map(tuple, pairs)):
            names = {"path": f"{source} to {target}", "source": source, "target": target}
            rows.append(row := names | {"condition": part.condition} | BLANK)
            start, end = central_cell(part, source), central_cell(part, target)
            if start is None or end is None:
                row["note"] = f"{source if start is None else target} is not in this condition"
                continue
            steered = routes.steered(costs, start, end)
            path = least_action_path(flow, steered, start, end)
            reverse = least_action_path(flow, steered, end, start)
            if path is None or reverse is None:
                row["note"] = "no route through the neighbour graph leads from one to the other"
                continue
            track, verdict = routes.judge(path, start, end)
            tracks.append(track_table(row["path"], path.times, track))
            nearby.append(part.cells[part.nearby(path.points)])
            row |= path_row(path, reverse) | verdict
    columns = ["path", "source", "target", "condition", *BLANK]
    table = step[Table.PATHS] = pd.DataFrame(rows, columns=columns)
    empty = track_table("", np.zeros(0), cohort.parts[0].describe(cohort.Z[:0]))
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
        "unit. Dotted stretches have no supported flow, or no cells. Each heat map shows the genes "
        "that change most among the cells beside the path, from their lowest to their highest "
        "level.",
    )


def draw(adata: AnnData) -> Figure:
    asked = match_genes(adata.var, list(Key.PARAMETERS.of(adata)["figures"]["genes"]))[0]
    tables = Table.PATH_POINTS.of(adata), Table.PATH_GENES.of(adata)
    return plots.paths(adata, *tables, list(adata.var_names[asked]))


def default_pairs(tree: Tree, sizes: pd.Series) -> list[tuple[str, str]]:
    """Paths to the largest fates, each from the cluster that is furthest upstream of it."""
    pairs = [(tree.upstream(fate)[0], fate) for fate in tree.fates()]
    pairs = sorted((pair for pair in pairs if pair[0] != pair[1]), key=lambda p: -sizes[p[1]])
    return sorted(pairs[:MOST_TARGETS])


def require_names(cohort: Cohort, names: Sequence[str]) -> None:
    clusters, cells = cohort.labels["cluster"].cat.categories, cohort.labels.index
    if unknown := [name for name in names if name not in clusters and name not in cells]:
        raise InputError(
            f"geometry.paths: no cluster or cell is called {unknown[0]}. The clusters are "
            f"{', '.join(clusters)}, and the cells have names like {cells[0]}."
        )


def track_table(name: str, times: np.ndarray, points: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"path": name, "step": np.arange(len(times)), "time": times}).join(points)


def path_row(path: Path, reverse: Path) -> dict[str, Any]:
    costs = [path.action, reverse.action, path.opposition, reverse.opposition]
    row = dict(zip(COSTS, [*costs, path.length, path.times[-1]], strict=True))
    return row | {"converged": path.converged and reverse.converged}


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
    name = place({**row, "supported": True}, "path")
    verdict = "is supported" if row["supported"] else f"is not supported, because {row['doubt']}"
    return f"{name} {verdict}" + ("" if row["converged"] else ", and its search did not converge")
