"""The plots that sum a cohort up: its lineage, its counts, and one figure of the main results."""

from string import ascii_lowercase
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from flowmap_core.maths.groups import conditions
from flowmap_core.plots import flow, style
from flowmap_core.plots.genes import phase_portrait
from flowmap_core.plots.view import COLOUR, view
from flowmap_core.result import PREFIX, Key, Table

EVIDENCE: dict[str, dict[str, Any]] = {
    "strong": {"linewidth": 2.0, "color": style.INK},
    "moderate": {"linewidth": 0.9, "color": style.INK},
    "weak": {"linewidth": 0.9, "color": style.FADED, "linestyle": (0, (2, 1.5))},
}
SHARES = {"unspliced": "#0072B2", "spliced": "#c9c9c9"}
MOST_CONDITIONS, PORTRAITS, MOST_BARS = 4, 4, 60


def lineage(
    adata: AnnData,
    *,
    ax: Axes | None = None,
    condition: str | None = None,
    legend: bool = True,
    basis: str | None = None,
) -> Axes:
    """An arrow for each stated transition, and a dashed one where the evidence is only weak."""
    adata, table = view(adata, basis=basis), transitions(adata)
    ax, cells = style.axes_for(ax), style.cells_of(adata, condition)
    centres = flow.draw_map(ax, adata, flow.plane(adata)[0], cells, alpha=0.2)
    flow.caption(ax, adata, cells, condition)
    colours = dict(zip(adata.obs["clusters"].cat.categories, style.palette(adata), strict=True))
    look: dict[str, Any] = {"s": 40, "edgecolors": style.INK, "linewidths": 0.6, "zorder": 3}
    ax.scatter(*np.transpose([*centres.values()]), c=[colours[name] for name in centres], **look)
    gap = 0.035 * np.ptp(ax.viewLim, axis=0).max()
    table = table[table["condition"] == conditions(adata.obs)[cells[0]]]
    for row in table[table["evidence"].isin(EVIDENCE)].itertuples():
        if {row.source, row.target} <= centres.keys():  # a subset of the cells may lack one
            shape: Any = {"arrowstyle": "-|>", "mutation_scale": 9, "shrinkA": 4, "shrinkB": 3}
            ends: Any = centres[row.source], centres[row.target]
            shape["connectionstyle"] = f"arc3,rad={clear_bend(ends, [*centres.values()], gap)}"
            ax.add_artist(
                FancyArrowPatch(ends[0], ends[1], zorder=4, **shape, **EVIDENCE[row.evidence])
            )
    if legend:
        style.add_legend(ax, style.cluster_key(adata) + lineage_key())
    return ax


def transitions(adata: AnnData) -> Any:
    if (table := Table.LINEAGE.get(adata)) is None:
        raise ValueError("This result is from before release 0.3.0. Analyse its counts again.")
    return table


def clear_bend(ends: Any, nodes: Any, gap: float) -> float:
    """The least bend that keeps an arrow `gap` from the other nodes, or the best there is."""
    (start, end), points = np.array(ends) @ [1, 1j], np.array(nodes) @ [1, 1j]
    t, bends = np.linspace(0, 1, 40), np.array([0, 0.2, -0.2, 0.35, -0.35])
    curves = start + (end - start) * (t - 2j * bends[:, None] * t * (1 - t))
    others = points[(points != start) & (points != end)]
    return bends[np.abs(curves[..., None] - others).min((1, 2), initial=gap).argmax()]


def lineage_key() -> list[Line2D]:
    labels = "transition, strong evidence", "transition, moderate evidence", "weak evidence only"
    return [
        Line2D([], [], label=n, **look) for n, look in zip(labels, EVIDENCE.values(), strict=True)
    ]


def fate_map(
    adata: AnnData,
    fate: str,
    *,
    ax: Axes | None = None,
    condition: str | None = None,
    basis: str | None = None,
) -> Axes:
    """Each cell's score for one fate, from the target geometry."""
    adata = view(adata, basis=basis)
    if fate not in (names := list(Key.FATE_NAMES.get(adata, []))):
        raise ValueError(f"fate must be one that the target geometry scored, {names}: not {fate!r}")
    ax, scores = style.axes_for(ax), np.asarray(Key.FATE_SCORES.of(adata))[:, names.index(fate)]
    cells = np.arange(adata.n_obs) if condition is None else style.cells_of(adata, condition)
    top = np.nan_to_num(scores).max() or 1  # on a scale up to 1, a rare fate would not show
    style.draw_values(ax, flow.plane(adata)[0], scores, cells, "fate score", vmin=0, vmax=top)
    ax.set_title(style.literal(", ".join(filter(None, [fate, condition]))))
    return ax


def splicing_shares(adata: AnnData, *, ax: Axes | None = None, by: str = "clusters") -> Axes:
    """The mean shares of a cell's counts that are unspliced and spliced, by a column of obs."""
    obs, ax = view(adata, color=by).obs, style.axes_for(ax)
    spliced, unspliced = (obs[f"{PREFIX}{name}_counts"] for name in ("spliced", "unspliced"))
    groups = (100 * unspliced / (spliced + unspliced)).groupby(obs[COLOUR], observed=True)
    mean, rows = groups.mean(), np.arange(groups.ngroups)
    edges = np.arange(len(rows) + 1) - 0.5
    for (name, colour), low, high in zip(SHARES.items(), [0, mean], [mean, 100], strict=True):
        look: Any = {"orientation": "horizontal", "fill": True, "color": colour, "label": name}
        ax.stairs(high + 0 * rows, edges, baseline=low, **look)
    if named := len(rows) <= MOST_BARS:
        ax.hlines(edges, 0, 100, "white", linewidth=2)
        ax.hlines(rows, groups.quantile(0.25), groups.quantile(0.75), style.INK, linewidth=0.8)
        for row, value in enumerate(mean):
            ax.text(98, row, f"{value:.0f}% unspliced", ha="right", va="center", size="small")
    ax.set_yticks(rows[: len(rows) * named], map(style.literal, mean.index[: len(rows) * named]))
    ax.set(xlim=(0, 100), ylim=edges[[-1, 0]], xlabel="share of a cell's counts (%)")
    ax.tick_params(axis="y", length=0)
    return ax


def overview(adata: AnnData, *, fade: bool = True, basis: str | None = None) -> Figure:
    """A lettered figure, 180 mm wide: the flow, the lineage, and the leading genes' portraits."""
    shown = view(adata, basis=basis)
    transitions(shown)
    every = list(conditions(shown.obs).remove_unused_categories().categories)
    names, narrow = every[:MOST_CONDITIONS], len(every) > 2
    ranks = Key.PLACED_GENES.get(adata, adata.var)[Key.PORTRAIT.entry].dropna()
    genes = ranks.nsmallest(PORTRAITS).index
    key = style.cluster_key(shown) + flow.flow_key(shown, fade) + lineage_key()
    key.append(
        Line2D([], [], color=style.INK, linestyle="--", lw=1, label="steady state of a gene")
    )
    columns, foot = style.page_legend(key)
    # One condition has its two maps side by side. Several have a column each.
    grid = (1, 2) if len(names) == 1 else (2, len(names))
    across, up = np.ptp(flow.plane(shown)[0], axis=0)
    maps = grid[0] * (0.35 + style.PAGE / grid[1] * np.clip(up / across, 0.5, 0.85))
    heights = [maps, foot + 0.15 * (names != every), 1.75]
    with rc_context(style.PRINT):
        figure = Figure((style.PAGE, sum(heights)))
        top, middle, bottom = figure.subfigures(3, squeeze=False, height_ratios=heights).flat
        edges = {"left": 0.02, "right": 0.98, "bottom": 0.06 / maps, "top": 1 - 0.3 / maps}
        axes = top.subplots(*grid, gridspec_kw={**edges, "wspace": 0.04}).reshape(2, -1)
        for name, left, right in zip(names, *axes, strict=True):
            with rc_context({"font.size": 7 - narrow}):
                flow.stream(shown, ax=left, condition=name, fade=fade, legend=False)
                lineage(shown, ax=right, condition=name, legend=False)
            for ax in (left, right) if narrow else ():  # the long warning would not fit
                ax.title.set(text=ax.get_title().partition(": do not")[0], size=7)
        name_axes(axes[0, 0], basis or ("" if Key.EMBEDDING_SOURCE.of(shown) == "user" else "UMAP"))
        note = f"The first {len(names)} of {len(every)} conditions" if names != every else None
        style.add_legend(middle, key, loc="center", ncols=columns, fontsize=7, title=note)
        edges = {"left": 0.07, "right": 0.98, "bottom": 0.22, "top": 0.86, "wspace": 0.5}
        for gene, ax in zip(genes, bottom.subplots(1, PORTRAITS, gridspec_kw=edges), strict=False):
            phase_portrait(adata, gene, ax=ax)
        for letter, ax in zip(ascii_lowercase, [*top.axes, *bottom.axes], strict=False):
            part, box = ax.figure, ax.get_position(original=True)
            x = box.x0 - (0.055 if part is bottom else 0.005)
            part.text(x, box.y1 + 0.02, letter, weight="bold", size=9, va="bottom")
    return figure


def name_axes(ax: Axes, name: str) -> None:
    """Two short axes at a map's lower left corner."""
    place: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "size": 6}
    line = {"arrowstyle": "<-", "linewidth": 0.5, "shrinkA": 1, "shrinkB": 0}
    for number, (tip, ha, va) in enumerate(
        [((16, 0), "left", "center"), ((0, 16), "center", "bottom")]
    ):
        text = style.literal(f"{name or 'axis'} {number + 1}")
        ax.annotate(text, (0, 0), tip, ha=ha, va=va, rotation=90 * number, arrowprops=line, **place)
