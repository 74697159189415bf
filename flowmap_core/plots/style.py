"""What all the plots share: colours, the handling of users' text, and the cells themselves."""

import textwrap
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb, to_rgba_array
from matplotlib.lines import Line2D

from flowmap_core.keys import conditions
from flowmap_core.maths.arrays import capped_sample

# Okabe and Ito's colours, then three of Paul Tol's: both sets are made for colour-blind readers.
COLOURS = ["#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#0072B2", "#D55E00", "#F0E442"]
COLOURS += ["#882255", "#999933", "#8877CC"]
SHADES = [0.0, 0.55, -0.4, 0.3]  # further rounds of those colours, towards white or black
INK, FADED = "#1a1a1a", "#1a1a1a68"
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


def palette(adata: AnnData) -> list[str]:
    """A colour for each cluster: the user's own, if they gave any."""
    count = len(adata.obs["clusters"].cat.categories)
    given = list(adata.uns.get("clusters_colors", []))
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


def draw_cells(
    ax: Any, adata: AnnData, points: np.ndarray, cells: np.ndarray, *, size: float = 1.0
) -> None:
    """Scatter `cells`, coloured by cluster, in an order that hides no cluster."""
    cells = np.random.default_rng(0).permutation(cells[capped_sample(len(cells), MOST_POINTS, 0)])
    colours = to_rgba_array(palette(adata), 0.6)[adata.obs["clusters"].cat.codes.to_numpy()[cells]]
    area = size * np.clip(40_000 / len(cells), 3, 40)
    ax.scatter(*points[cells].T, s=area, c=colours, linewidths=0, rasterized=True)


def map_names(adata: AnnData) -> list[str]:
    """What marks each cluster on a map: its label, or a number if labels would crowd it."""
    labels = [str(label) for label in adata.obs["clusters"].cat.categories]
    if len(labels) <= MOST_NAMED and max(map(len, labels)) <= LONGEST_NAME:
        return labels
    return labels if max(map(len, labels)) <= 3 else [str(n + 1) for n in range(len(labels))]


def cluster_key(adata: AnnData, *, numbered: bool = True) -> list[Line2D]:
    """Legend entries for the clusters."""
    labels = adata.obs["clusters"].cat.categories
    names = map_names(adata) if numbered else labels
    texts = [
        label if name == label else f"{name}  {label}"
        for name, label in zip(names, labels, strict=True)
    ]
    return [
        Line2D([], [], marker="o", linestyle="", color=colour, label=literal(text))
        for colour, text in zip(palette(adata), texts, strict=True)
    ]


def add_legend(target: Any, entries: list[Line2D], **place: Any) -> None:
    """A legend beside an Axes, or wherever `place` says."""
    place = place or {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    labels = [entry.get_label() for entry in entries]  # explicit, or a leading _ would hide one
    options = {"frameon": False, "fontsize": 8, "handletextpad": 0.4, "columnspacing": 1}
    target.legend(entries, labels, ncols=legend_columns(entries), **options, **place)


def legend_columns(entries: list[Line2D]) -> int:
    return 1 + (len(entries) - 1) // 24
