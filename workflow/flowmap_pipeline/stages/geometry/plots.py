"""The figures of the geometry analyses. Each has a panel for each condition."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flowmap_core.maths.arrays import capped_sample, ratio
from flowmap_core.maths.groups import conditions
from flowmap_core.plots import fate_map, flow, style
from flowmap_core.plots.panels import panels
from flowmap_core.result import Key

MARKERS = {"sink": "o", "source": "^", "saddle": "X", "spiral": "p", "centre": "D"}
MARKERS |= {"degenerate": "h", "end": "s"}
MAP = (4.8, 4.2)
MOST_FATES, MOST_CONDITIONS = 12, 4
MOST_PANELS, HEAT_GENES, GRADIENT_GENES, MOST_ROWS = 18, 24, 40, 60


def field(adata: AnnData, fitted: np.ndarray) -> Figure:
    """Streamlines of the (n, d) values of the field at the cells."""
    smooth = AnnData(obs=adata.obs, uns=adata.uns, obsm={**adata.obsm, Key.ARROWS.entry: fitted})
    draws = for_conditions(adata, partial(flow.stream, smooth, legend=False))
    return panels(draws, MAP, style.cluster_key(adata) + flow.flow_key(adata, True))


def fixed_points(adata: AnnData, table: pd.DataFrame, stable: float) -> Figure:
    def draw(ax: Axes, condition: str) -> None:
        flow.grid_arrows(adata, ax=ax, condition=condition, legend=False)
        rows = table[table["condition"] == condition]
        for row, point in zip(rows.itertuples(), on_map(adata, rows), strict=True):
            ax.plot(*point, zorder=6, **marker(row.kind, row.supported and row.stability >= stable))

    key = [Line2D([], [], label=k, **marker(k)) for k in MARKERS if k in set(table["kind"])]
    key.append(Line2D([], [], label="unstable or unsupported", **marker("sink", False)))
    return panels(for_conditions(adata, draw), MAP, style.cluster_key(adata) + key)


def marker(kind: str, filled: bool = True) -> dict[str, Any]:
    colours = {"mfc": flow.ALERT if filled else "white", "mec": style.INK}
    return {"marker": MARKERS[kind], "linestyle": "", "markersize": 9, "clip_on": False, **colours}


def cell_maps(
    adata: AnnData, values: pd.DataFrame, limits: tuple[float, float] | None = None
) -> Figure:
    """A map for each column of `values`, on a scale that the conditions share."""
    Z, solid = flow.plane(adata)[0], flow.solid_cells(adata, True)
    x, y = Z.T

    def draw(name: str, ax: Axes, condition: str) -> None:
        column, cells = values[name].to_numpy(), style.cells_of(adata, condition)
        cells = cells[capped_sample(len(cells), style.MOST_POINTS, 0)]
        shown = cells[np.isfinite(column[cells])]
        top, signed = np.nanpercentile(np.abs(column), 98), (column < 0).any() and not limits
        low, high = limits or (-top if signed else 0, top)
        look: Any = {"s": np.clip(30_000 / len(cells), 6, 25), "lw": 0, "rasterized": True}
        ax.scatter(*Z[np.setdiff1d(cells, shown)].T, color=style.GREY, **look)
        look |= {"cmap": style.SIGNED if signed else "viridis", "vmin": low, "vmax": high}
        faded, shown = shown[~solid[shown]], shown[solid[shown]]
        ax.scatter(x[faded], y[faded], c=column[faded], **look | {"s": look["s"] / 6})
        dots = ax.scatter(x[shown], y[shown], c=column[shown], **look)
        ax.figure.colorbar(dots, ax=ax, shrink=0.6)
        ax.update_datalim(Z)
        ax.set(aspect="equal", title=title(name, condition))
        ax.set_axis_off()

    names = list(conditions(adata.obs).categories)
    draws = [partial(draw, name, condition=c) for c in names for name in values]
    if not draws:
        return panels([partial(notice, "Nothing to draw")], (4, 1))
    sizes = {"supported": 5, "not supported": 2} if not solid.all() else {}
    key = [
        Line2D([], [], marker="o", linestyle="", color=style.INK, markersize=size, label=label)
        for label, size in sizes.items()
    ]
    return panels(draws[:MOST_PANELS], (4.2, 3.4), key)


def paths(
    adata: AnnData, points: pd.DataFrame, genes: pd.DataFrame, asked: Sequence[str]
) -> Figure:
    """The paths on the map, then a heat map of genes along each."""

    def draw(ax: Axes, condition: str) -> None:
        cells = style.cells_of(adata, condition)
        flow.draw_map(ax, adata, flow.plane(adata)[0], cells)
        flow.caption(ax, adata, cells, condition)
        for _, track in points[points["condition"] == condition].groupby("path"):
            line = on_map(adata, track)
            ax.plot(*line.T, color=style.INK, linestyle=":", linewidth=1.3)
            ax.plot(*np.where(track[["supported"]], line, np.nan).T, color=style.INK, linewidth=1.8)
            head = {"arrowstyle": "-|>", "color": style.INK, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", tuple(line[-1]), tuple(line[-2]), arrowprops=head, size=16)

    def heat(path: str, condition: str, ax: Axes) -> None:
        rows, track = (t[(t["path"] == path) & (t["condition"] == condition)] for t in tables)
        chosen = rows["gene"].isin([*rows.nlargest(HEAT_GENES, "variation")["gene"], *asked])
        levels = rows[chosen].filter(like="step_").to_numpy()
        levels = ratio(levels - levels.min(1)[:, None], np.ptp(levels, axis=1)[:, None])
        order = np.argsort(ratio(levels**4 @ np.arange(levels.shape[1]), (levels**4).sum(1)))
        image = ax.imshow(levels[order], aspect="auto", interpolation="nearest")
        ax.figure.colorbar(image, ax=ax, shrink=0.5, ticks=[0, 1])
        ax.set_yticks(range(len(order)), literals(rows["gene"][chosen].iloc[order]), size=7)
        runs = track.groupby((track["cluster"] != track["cluster"].shift()).cumsum())
        runs = runs.agg({"step": "mean", "cluster": "first", "time": "size"}).query("time > 2")
        ax.set_xticks(runs["step"], literals(runs["cluster"]), size=7, rotation=30, ha="right")
        ax.set_title(title(path, condition))

    tables = genes, points
    traced = points[["path", "condition"]].drop_duplicates().to_numpy()[:MOST_PANELS]
    draws = for_conditions(adata, draw) + [partial(heat, *names) for names in traced]
    return panels(draws, MAP, style.cluster_key(adata))


def fates(adata: AnnData, genes: pd.DataFrame, trends: pd.DataFrame) -> Figure:
    """A column for each fate: its scores in each condition, then its genes along pseudotime."""
    names = list(trends["fate"].unique()[:MOST_FATES])
    if not names:
        return panels([partial(notice, "No fate was found")], (4, 1))
    scored = Key.FATE_NAMES.get(adata) is not None
    shown = list(conditions(adata.obs).categories[: MOST_CONDITIONS * scored])
    columns = len(names) if len(names) <= 4 else 3 if len(names) in (5, 6, 9) else 4
    bands, heights = -(-len(names) // columns), [1.6] * len(shown) + [2.7]
    with rc_context(style.PRINT):
        size = min(style.PAGE, 3.2 * columns), bands * sum(heights) + 0.5
        figure = Figure(size, layout="constrained")
        ratios = [*heights * bands, 0.5]
        *parts, foot = figure.subfigures(len(ratios), squeeze=False, height_ratios=ratios).flat
        for number, fate in enumerate(names):
            band, column = divmod(number, columns)
            rows = parts[band * len(heights) :][: len(heights)]
            *maps, heat = (row.add_subplot(1, columns, column + 1) for row in rows)
            for ax, condition in zip(maps, shown, strict=True):
                fate_map(adata, fate, ax=ax, condition=condition)
            image = gene_trends(heat, *(table[table["fate"] == fate] for table in (genes, trends)))
            heat.set_title(style.literal(f"Towards {fate}"))
        bar = foot.colorbar(image, foot.add_axes((0.38, 0.75, 0.24, 0.14)), location="bottom")
        bar.set_ticks([0, 1], labels=["lowest", "highest"])
        bar.set_label("expression of each gene", labelpad=1)
    return figure


def gene_trends(ax: Axes, genes: pd.DataFrame, trends: pd.DataFrame) -> Any:
    """A heat map of one fate's genes, in the order in which they come on."""
    levels = trends.pivot_table("expression", "gene", "pseudotime", observed=True)
    order = genes[genes["gene"].isin(levels.index)].sort_values(["onset", "peak"])["gene"]
    values = levels.loc[order].to_numpy()
    values = ratio(values - values.min(1)[:, None], np.ptp(values, axis=1)[:, None])
    rows = np.arange(len(order))
    image = ax.pcolormesh(levels.columns, rows, values, vmin=0, vmax=1, rasterized=True)
    ax.set_yticks(rows, literals(order), size=6, style="italic")
    ax.tick_params(axis="y", length=0)
    ax.set(xlabel="pseudotime", ylim=(len(order) - 0.5, -0.5))
    return image


def gradients(table: pd.DataFrame) -> Figure:
    """Heat maps of the leading genes of each cluster and path, along the flow and across it."""
    region = table["cluster"] + table["path"] + (", " + table["condition"]).replace(", ", "")
    table = table.assign(region=region + np.where(table["supported"], "", " *"))
    regions = table["region"].unique()[:MOST_ROWS]
    table = table[table["region"].isin(regions)]
    longest = min(max(map(len, regions)), 60)
    figure = Figure((8.5 + 0.06 * longest, 2.6 + 0.36 * len(regions)), layout="constrained")
    for ax, name in zip(figure.subplots(2), ["along", "across"], strict=True):
        values = table.pivot_table(name, "region", "gene").loc[regions]
        places = values.abs().rank(axis=1, ascending=False).min()
        values = values[places.nsmallest(GRADIENT_GENES).index]
        values = values.iloc[:, np.argsort(values.abs().to_numpy().argmax(0), kind="stable")]
        top = values.abs().max(axis=None)
        look: Any = {"cmap": style.SIGNED, "vmin": -top} if name == "along" else {"vmin": 0}
        figure.colorbar(ax.imshow(values, aspect="auto", vmax=top, **look), ax=ax, pad=0.01)
        ax.set_xticks(range(values.shape[1]), literals(values.columns), size=7, rotation=90)
        ax.set_yticks(range(len(regions)), literals(regions), size=8)
        star = "" if table["supported"].all() else " (* not supported)"
        ax.set_title(f"Gradient {name} the flow{star}")
    return figure


def placement(adata: AnnData, table: pd.DataFrame) -> Figure:
    """The new cells, over the cohort's."""
    colours = {"new cell": style.INK, "new cell, far from the surface": flow.ALERT}

    def draw(ax: Axes) -> None:
        flow.draw_map(ax, adata, flow.plane(adata)[0], np.arange(adata.n_obs))
        rows = table.iloc[capped_sample(len(table), 2000, 0)]
        shades = np.where(rows["fits"], *colours.values())
        x, y = on_map(adata, rows).T
        ax.scatter(x, y, c=shades, s=4, linewidths=0, rasterized=True)

    key = [Line2D([], [], marker=".", linestyle="", color=c, label=n) for n, c in colours.items()]
    return panels([draw], MAP, style.cluster_key(adata) + key)


def for_conditions(adata: AnnData, draw: Callable[..., Any]) -> list[Callable[..., Any]]:
    return [partial(draw, condition=name) for name in conditions(adata.obs).categories]


def on_map(adata: AnnData, table: pd.DataFrame) -> np.ndarray:
    """A table's points on the plane of the maps. With one axis, in the middle of the band."""
    second = table["umap_2"] if "umap_2" in table else flow.plane(adata)[0][:, 1].mean()
    return np.column_stack(np.broadcast_arrays(table["umap_1"], second))


def title(name: str, condition: str) -> str:
    return "\n".join(literals(filter(None, [name, condition])))


def literals(texts: Any) -> list[str]:
    return [style.literal(text) for text in texts]


def notice(text: str, ax: Axes) -> None:
    ax.text(0.5, 0.5, text, ha="center", va="center")
    ax.set_axis_off()
