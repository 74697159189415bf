"""Two conditions side by side, and the make-up of the samples."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from flowmap_core.maths.arrays import capped_sample
from flowmap_core.plots import flow, genes, style
from flowmap_core.plots.view import MOMENTS, view
from flowmap_core.result import SIGNIFICANT, Key, Table

SIDES = ("#0072B2", "#D55E00")  # the first and the second condition
NAMED_GENES = 6


def flow_difference(
    adata: AnnData,
    first: str,
    second: str,
    *,
    ax: Axes | None = None,
    legend: bool = True,
    **choices: str | None,
) -> Axes:
    """Each cluster's mean arrow in both conditions, where it is supported. A cross is a stall."""
    adata, ax = view(adata, **choices), style.axes_for(ax)
    Z, U = flow.plane(adata)
    centres = flow.draw_map(ax, adata, Z, np.arange(adata.n_obs))
    labels, moving = adata.obs["clusters"].to_numpy(), flow.supported_cells(adata, True)
    sides, speed = [style.cells_of(adata, name) for name in (first, second)], flow.fast(U)
    look: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "zorder": 6}
    for row in rows_of(adata, Table.CONDITION_COMPARISON, first, second).itertuples():
        inks = "#8c8c8c", flow.ALERT if row.q_value < SIGNIFICANT else style.INK
        for cells, ink, width in zip(sides, inks, (0.012, 0.006), strict=True):
            if len(cells := cells[(labels[cells] == row.cluster) & moving[cells]]):
                arrow = flow.capped(U[cells].mean(0), speed) * 0.14 * np.ptp(Z, axis=0).max()
                ax.quiver(*centres[row.cluster], *arrow, color=ink, width=width, **look)
        if stalled := getattr(row, "stalled", ""):
            ax.plot(*centres[row.cluster], "X", c=inks[stalled == second], mec="w", ms=10, zorder=7)
    ax.set_title(title(first, second))
    if legend:
        style.add_legend(ax, style.cluster_key(adata) + difference_key(first, second))
    return ax


def replicate_flows(adata: AnnData, first: str, second: str, *, ax: Axes | None = None) -> Axes:
    """Each replicate's flow along each cluster, with the q value that rests on those points."""
    tests, ax = rows_of(adata, Table.CONDITION_COMPARISON, first, second), style.axes_for(ax)
    points = rows_of(adata, Table.REPLICATE_FLOWS, first, second)
    for place, test in enumerate(tests.itertuples()):
        own = points[points["cluster"] == test.cluster]
        height = place + np.where(own["condition"] == second, 0.17, -0.17)
        ax.scatter(
            own["along"], height, 18, np.where(height > place, *SIDES[::-1]), alpha=0.7, lw=0
        )
        for rows in own.groupby("replicate").indices.values() if test.paired else ():
            ax.plot(own["along"].iloc[rows], height[rows], c=style.FADED, lw=0.5, zorder=0)
        ax.axhline(place + 0.5, color=style.GREY, linewidth=0.4)
        text = f"q = {test.q_value:.2g}" if test.q_value >= 0 else "not tested"
        ink = flow.ALERT if test.q_value < SIGNIFICANT else style.INK
        ax.text(1.02, place, text, c=ink, size=8, va="center", transform=ax.get_yaxis_transform())
    ax.axvline(0, color=style.INK, linewidth=0.6)
    ax.set_yticks(range(len(tests)), map(style.literal, tests["cluster"]))
    ax.set(ylim=(len(tests) - 0.5, -1.5), xlabel="flow at the same cell states (0 is rest)")
    ax.set_title(title(first, second))
    sides_legend(ax, first, second, loc="upper right", ncols=2, borderpad=0)
    return ax


def volcano(adata: AnnData, first: str, second: str, *, ax: Axes | None = None) -> Axes:
    """Each gene's difference in velocity in each cluster, in the cluster's colour if q < 0.05."""
    rows, ax = rows_of(adata, Table.GENE_COMPARISON, first, second), style.axes_for(ax)
    adata, sign = view(adata), np.where(rows["condition_a"] == first, 1, -1)
    rows = rows.assign(x=rows["effect"] * sign, y=-np.log10(rows["p_value"].clip(1e-300)))
    found = rows[rows["q_value"] < SIGNIFICANT]
    inks = dict(zip(adata.obs["clusters"].cat.categories, style.palette(adata), strict=True))
    ax.scatter(rows["x"], rows["y"], 4, style.GREY, lw=0, rasterized=True)
    ax.scatter(found["x"], found["y"], 12, [inks[name] for name in found["cluster"]], lw=0)
    ceiling, gap = np.array([np.inf, np.inf]), 0.045 * rows["y"].max()
    for row in found.drop_duplicates("gene")[:NAMED_GENES].itertuples():
        side = int(row.x > 0)  # each side's names go down its outer edge, and never overlap
        y = ceiling[side] = min(row.y, ceiling[side] - gap)
        place = (1.1 * rows["x"].abs().max() * np.sign(row.x), y)
        look: dict[str, Any] = {"size": 8, "va": "center", "ha": ("right", "left")[side]}
        line = {"arrowstyle": "-", "lw": 0.4, "color": "#8c8c8c", "relpos": (1 - side, 0.5)}
        ax.annotate(style.literal(row.gene), (row.x, row.y), place, arrowprops=line, **look)
    reach = 1.8 * rows["x"].abs().to_numpy().max(initial=0.1)
    ax.set(xlim=(-reach, reach), title=title(first, second), ylabel="-log10 p")
    ax.set_xlabel("log2 fold change of unspliced / spliced")
    return ax


def split_portrait(
    adata: AnnData, gene: str, first: str, second: str, *, cluster: Any = None, ax: Any = None
) -> Axes:
    """A phase portrait with two conditions in colour: all their cells, or those of `cluster`."""
    adata, ax = view(adata, gene=gene), style.axes_for(ax)
    points = np.column_stack([genes.expression(adata, layer, gene) for layer in MOMENTS])
    inside = (adata.obs["clusters"] == cluster).to_numpy() | (cluster is None)
    sides = [cells[inside[cells]] for cells in (style.cells_of(adata, n) for n in (first, second))]
    for cells, ink in zip([np.arange(len(points)), *sides], [style.GREY, *SIDES], strict=True):
        cells = cells[capped_sample(len(cells), genes.MOST_POINTS, 0)]
        ax.scatter(*points[cells].T, s=4, c=ink, alpha=0.6, lw=0, rasterized=True)
    name = gene if cluster is None else f"{gene} in {cluster}"
    ax.set(title=style.literal(name), xlabel="spliced", ylabel="unspliced")
    ax.locator_params(nbins=3)
    sides_legend(ax, first, second, loc="upper left")
    return ax


def cluster_shares(adata: AnnData, *, ax: Axes | None = None, condition: str | None = None) -> Axes:
    """Each cluster's share of the cells at each time, as a mean over samples, or in each sample."""
    rows, ax, adata = rows_of(adata, Table.CLUSTER_SHARES), style.axes_for(ax), view(adata)
    style.cells_of(adata, condition)  # refuses a condition that is unknown or left out
    rows = rows[rows["condition"] == (condition or rows["condition"])]
    by, key = ("time", "time_value") if "time" in rows else ("sample", "sample")
    shares = rows.pivot_table("share", key, "cluster", sort=by == "time")
    shares = shares[adata.obs["clusters"].cat.categories]
    for (_, tops), ink in reversed(
        [*zip(shares.cumsum(axis=1).items(), style.palette(adata), strict=True)]
    ):
        ax.bar(range(len(tops)), 100 * tops, color=ink, edgecolor="w", linewidth=0.3)
    names = rows.groupby(key)[by].first()[shares.index].map(style.literal)
    ax.set_xticks(range(len(names)), names, rotation=90 * (names.str.len().sum() > 30))
    ax.set(title=style.literal(condition or ""), xlabel=by, ylabel="% of cells", ylim=(0, 100))
    return ax


def rows_of(adata: AnnData, table: Table, *pair: str) -> pd.DataFrame:
    """A table, or its rows for a `pair` of conditions in either order."""
    if Key.RESULTS.get(adata) is None or (rows := table.get(adata)) is None:
        raise ValueError(f"This object has no {table.entry} table. Analyse it with this release.")
    if pair:
        tests, ends = Table.CONDITION_COMPARISON.of(adata), ["condition_a", "condition_b"]
        if not tests[ends].isin(pair).all(axis=1).any():
            known = list(dict.fromkeys(map(tuple, tests[ends].to_numpy())))
            raise ValueError(f"The conditions that were compared are {known}, not {pair}")
        return rows[rows[ends].isin(pair).all(axis=1)]
    return rows


def title(first: str, second: str) -> str:
    return style.literal(f"{second} against {first}")


def sides_legend(ax: Axes, *names: str, **place: Any) -> None:
    dots = [Line2D([], [], marker="o", ms=4, ls="", color=ink) for ink in SIDES]
    ax.legend(dots, map(style.literal, names), frameon=False, fontsize=8, handletextpad=0, **place)


def difference_key(first: str, second: str) -> list[Line2D]:
    inks = {first: "#8c8c8c", f"{second}, not shown to differ": style.INK}
    inks[f"{second}, differs (q < 0.05)"] = flow.ALERT
    cross = Line2D([], [], marker="X", ls="", color=flow.ALERT, label="stalled")
    return [*flow.line_key({style.literal(name): ink for name, ink in inks.items()}), cross]
