"""What all the plots share: colours, the handling of users' text, and the cells themselves."""

import textwrap
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, to_hex, to_rgb, to_rgba_array
from matplotlib.lines import Line2D

from flowmap_core.maths.groups import conditions
from flowmap_core.plots.view import COLOUR

# Okabe and Ito's colours, then three of Paul Tol's: both sets are made for colour-blind readers.
COLOURS = ["#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#0072B2", "#D55E00", "#F0E442"]
COLOURS += ["#882255", "#999933", "#8877CC"]
SHADES = [0.0, 0.55, -0.4, 0.3]  # further rounds of those colours, towards white or black
INK, FADED, GREY = "#1a1a1a", "#6e6e6eff", "#d4d4d4"
# Viridis without its darkest part, on which the flow's ink would not show.
RAMP = ListedColormap(colormaps["viridis"](np.linspace(0.3, 1, 64)), bad=GREY)
# For values with a sign. As on every scale, yellow is high.
SIGNED = LinearSegmentedColormap.from_list(
    "signed", ["#27408b", "#7fa3d6", "#e4e4e4", "#f3d55b", "#d9a400"]
).with_extremes(bad="white")
PAGE = 180 / 25.4  # inches: two columns of a journal
PRINT: Any = {"font.size": 7, "axes.titlesize": 8, "axes.linewidth": 0.6}
PRINT |= {"axes.spines.top": False, "axes.spines.right": False}
MOST_POINTS = 20_000
MOST_NAMED, LONGEST_NAME = 14, 18  # beyond either, a map shows numbers that the legend explains


def literal(text: Any) -> str:
    r"""Users' text, so that Matplotlib draws it as it is and never as mathematics.

    >>> print(literal("$5 or $6"))
    \$5 or \$6
    """
    return textwrap.fill(str(text), 60).replace("$", r"\$")


def distinct_colours(count: int) -> list[str]:
    colours = []
    for number in range(count):
        turn, base = divmod(number, len(COLOURS))
        shade, rgb = SHADES[turn % len(SHADES)], np.array(to_rgb(COLOURS[base]))
        colours.append(to_hex(tuple(rgb + abs(shade) * ((shade > 0) - rgb))))
    return colours


def palette(adata: AnnData, column: str = "clusters") -> list[str]:
    """A colour for each category of an obs column: the user's own, if they gave any."""
    count = len(adata.obs[column].cat.categories)
    given = list(adata.uns.get(f"{column}_colors", []))
    return given if len(given) == count else distinct_colours(count)


def axes_for(ax: Axes | None, **options: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here, so that the workflow needs no display backend

    return pyplot.figure(figsize=(7, 5), layout="constrained").add_subplot(**options)


def cells_of(adata: AnnData, condition: str | None) -> np.ndarray:
    """The cells of one condition. Flow is never averaged over several."""
    values = conditions(adata.obs)
    known = list(values.remove_unused_categories().categories)
    if condition is None and len(known) == 1:
        return np.arange(adata.n_obs)
    if condition not in known:
        raise ValueError(f"condition must be one of {known}, not {condition!r}")
    return np.flatnonzero(values == condition)


def visible(ax: Any, cells: np.ndarray) -> np.ndarray:
    """The cells in a random order. A small panel gets fewer, as more would only cover them."""
    share = np.clip((ax.bbox.width / ax.figure.dpi / 4) ** 2, 0.4, 1)
    return np.random.default_rng(0).permutation(cells)[: int(share * MOST_POINTS)]


def dot(area: float) -> dict[str, Any]:
    """A tiny octagon looks like a circle, and is drawn faster."""
    return {"s": area, "marker": "o" if area > 6 else "8", "linewidths": 0, "rasterized": True}


def draw_cells(
    ax: Any,
    adata: AnnData,
    points: np.ndarray,
    cells: np.ndarray,
    *,
    size: float = 1.0,
    alpha: float = 0.6,
) -> None:
    """Scatter `cells`, coloured by cluster or as the view says, in an order that hides none."""
    cells = visible(ax, cells)
    column = COLOUR if COLOUR in adata.obs else "clusters"
    values, area = adata.obs[column], size * np.clip(40_000 / len(cells), 3, 40)
    look = dot(area)
    if values.dtype == "category":
        colours = to_rgba_array([*palette(adata, column), GREY], alpha)  # a missing value is -1
        ax.scatter(*points[cells].T, c=colours[values.cat.codes.to_numpy()[cells]], **look)
        return
    numbers = values.to_numpy(float, na_value=np.nan)
    low, high = np.nanpercentile(numbers, [1, 99])
    ramp = {"cmap": RAMP, "vmin": low, "vmax": high if high > low else None, "plotnonfinite": True}
    look["alpha"] = alpha
    dots = ax.scatter(*points[cells].T, c=numbers[cells], **ramp, **look)
    name = literal(adata.uns[COLOUR])
    ax.figure.colorbar(dots, ax=ax, location="bottom", shrink=0.5, pad=0.02, label=name)


def draw_values(
    ax: Any, Z: np.ndarray, values: np.ndarray, cells: np.ndarray, label: str, **scale: Any
) -> None:
    """A map of `cells` coloured by their `values`, with a small scale. Grey cells have none."""
    cells = visible(ax, cells)
    area = np.clip(2500 * (ax.bbox.width / ax.figure.dpi) ** 2 / len(cells), 0.8, 16)
    look = {"cmap": colormaps["viridis"].with_extremes(bad=GREY), "plotnonfinite": True} | scale
    dots = ax.scatter(*Z[cells].T, c=values[cells], **dot(area), **look)
    ax.update_datalim(Z)
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()
    ticks = sorted({dots.norm.vmin, 0, dots.norm.vmax})
    bar = ax.figure.colorbar(dots, ax.inset_axes((0.25, -0.05, 0.5, 0.035)), location="bottom")
    labels = [f"{float(f'{tick:.2g}'):g}".replace("-", "\N{MINUS SIGN}") for tick in ticks]
    bar.set_ticks(ticks, labels=labels, size="small")
    bar.set_label(label, size="small", labelpad=1)


def map_names(adata: AnnData) -> list[str]:
    """What marks each cluster on a map: its label, or a number if labels would crowd it."""
    labels = [str(label) for label in adata.obs["clusters"].cat.categories]
    if len(labels) <= MOST_NAMED and max(map(len, labels)) <= LONGEST_NAME:
        return labels
    return labels if max(map(len, labels)) <= 3 else [str(n + 1) for n in range(len(labels))]


def cluster_key(adata: AnnData, *, numbered: bool = True) -> list[Line2D]:
    """Legend entries for the clusters, or for the other categories that colour the cells."""
    column = COLOUR if COLOUR in adata.obs else "clusters"
    if adata.obs[column].dtype != "category":
        return []
    labels = adata.obs[column].cat.categories
    names = map_names(adata) if numbered and column == "clusters" else labels
    texts = [
        label if name == label else f"{name}  {label}"
        for name, label in zip(names, labels, strict=True)
    ]
    return [
        Line2D([], [], marker="o", linestyle="", color=colour, label=literal(text))
        for colour, text in zip(palette(adata, column), texts, strict=True)
    ]


def add_legend(target: Any, entries: list[Any], **place: Any) -> None:
    """A legend beside an Axes, or wherever `place` says."""
    place = place or {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    labels = [entry.get_label() for entry in entries]  # explicit, or a leading _ would hide one
    options = {"frameon": False, "fontsize": 8, "handletextpad": 0.4, "columnspacing": 1}
    target.legend(entries, labels, **options | {"ncols": legend_columns(entries)} | place)


def text_width(texts: Any) -> float:
    """About how many inches the longest line of some small texts, or of a legend, takes."""
    texts = [text if isinstance(text, str) else text.get_label() for text in texts]
    return 0.066 * max(len(line) for text in texts for line in text.split("\n"))


def page_legend(entries: list[Line2D]) -> tuple[int, float]:
    """The columns, and the height in inches, of a legend in 7-point type across a page."""
    columns = int(np.clip(PAGE // (0.45 + text_width(entries) * 7 / 8), 1, 6))
    return columns, 0.15 + 0.145 * -(-len(entries) // columns)


def legend_columns(entries: list[Line2D]) -> int:
    return 1 + (len(entries) - 1) // 24
