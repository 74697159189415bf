"""The figure of the repeats: transitions above, arrows below, and a column for each repeat."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flowmap_core.plots import style
from flowmap_core.plots.flow import ALERT
from flowmap_core.result import Table

MOST_ROWS, ROW = 40, 0.16  # in each panel, and each one's inches
MARKS: dict[str, dict[str, Any]] = {
    "stated": {"marker": "o", "color": style.INK},
    "not stated": {"marker": "o", "color": style.FADED, "mfc": "white"},
    "stated the other way round": {"marker": "X", "color": ALERT},
}


def draw(adata: AnnData) -> Figure:
    table, arrows = Table.ROBUSTNESS.of(adata), Table.ROBUSTNESS_ARROWS.of(adata)
    repeats = arrows.drop_duplicates("variant").astype(str)
    groups = len(arrows) // len(repeats)
    heights = [ROW * (np.clip(count, 1, MOST_ROWS) + 0.5) for count in (len(table), groups)]
    with rc_context(style.PRINT):
        figure = Figure((style.PAGE, sum(heights) + 1.9), layout="constrained")
        top, bottom = figure.subplots(2, sharex=True, height_ratios=heights)
        transitions(top, table, ["main_run", *repeats["variant"]])
        angles(bottom, arrows, groups)
        labels = ["main run", *repeats["label"]]
        look: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        bottom.set_xticks(range(len(labels)), labels, **look)
        bottom.set_xlim(-0.5, len(labels) - 0.5)
        for ax in (top, bottom):
            for edge in np.flatnonzero(repeats["kind"] != repeats["kind"].shift()):
                ax.axvline(edge + 0.5, color="#aaaaaa" if ax is top else "white", linewidth=1)
            ax.tick_params(length=0)
            ax.spines[:].set_visible(False)
        key = [Line2D([], [], linestyle="", ms=5, label=n, **mark) for n, mark in MARKS.items()]
        style.add_legend(figure, key, loc="outside upper center", ncols=3, fontsize=7)
    return figure


def transitions(ax: Axes, table: pd.DataFrame, columns: list[str]) -> None:
    pairs = table.astype({"condition": str, "source": str, "target": str})
    held = pairs.set_index(["condition", "source", "target"])[columns]
    turned = held.reindex(held.index.swaplevel(1, 2), fill_value=False).to_numpy(bool)[:MOST_ROWS]
    stated = held.to_numpy(bool)[:MOST_ROWS]
    for mark, mask in zip(MARKS.values(), [stated, ~stated & ~turned, turned], strict=True):
        ax.plot(*np.nonzero(mask)[::-1], linestyle="", ms=5, mew=0.7, **mark)
    names = [labelled(f"{a} → {b}", condition) for condition, a, b in held.index[:MOST_ROWS]]
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    if 0 < (main := stated[:, 0].sum()) < len(stated):
        ax.axhline(main - 0.5, color="#aaaaaa", linewidth=1)
    title = "Transitions" if len(table) else "No run states a transition"
    ax.set_title(f"a  {title}{shortened(len(table))}", loc="left", weight="bold")


def angles(ax: Axes, arrows: pd.DataFrame, groups: int) -> None:
    order = np.argsort(~arrows["supported"].to_numpy()[:groups], kind="stable")[:MOST_ROWS]
    values = arrows["median_angle"].to_numpy().reshape(-1, groups).T[order]
    edges = np.arange(values.shape[1] + 1) + 0.5, np.arange(len(values) + 1) - 0.5
    mesh = ax.pcolormesh(*edges, values, vmin=0, vmax=180)
    for (row, column), value in np.ndenumerate(values):
        text, ink = f"{value:.0f}".replace("nan", ""), "white" if value < 110 else style.INK
        ax.text(column + 1, row, text, color=ink, ha="center", va="center_baseline", size=6)
    rows = list(arrows.iloc[order].itertuples())
    names = [labelled(row.cluster, row.condition) + " *" * (not row.supported) for row in rows]
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    star = "" if all(row.supported for row in rows) else " (* flow not supported)"
    ax.set_title(f"b  Turn of the arrows{star}{shortened(groups)}", loc="left", weight="bold")
    scale: Any = {"ticks": [0, 90, 180], "label": "median angle (°)", "pad": 0.015, "aspect": 14}
    ax.figure.colorbar(mesh, ax=ax, fraction=0.03, **scale)


def labelled(name: str, condition: str) -> str:
    return style.literal(f"{name} ({condition})" if condition else name)


def shortened(rows: int) -> str:
    return f", the first {MOST_ROWS} of {rows}" * (rows > MOST_ROWS)
