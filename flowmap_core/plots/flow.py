"""The flow on the embedding. Where the evidence does not support it, it is drawn faded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D

from flowmap_core.maths.arrays import capped_sample, ratio, unit
from flowmap_core.maths.grid import Streamline, apart, label_places, streamlines, to_grid
from flowmap_core.plots import style
from flowmap_core.plots.view import COLOUR, view
from flowmap_core.result import Key, Table, Verdict

SUPPORT: dict[str, Any] = {
    "cmap": ListedColormap([style.FADED, style.INK]),
    "norm": Normalize(0, 1),
}
ALERT = "#B2182B"
LINE_GAP, HEAD = 0.02, 0.017  # of the embedding's extent


@dataclass(frozen=True)
class Scene:
    """The cells of one panel. `extent` and `speed` are the cohort's, so panels share a scale."""

    ax: Axes
    Z: np.ndarray
    U: np.ndarray
    solid: np.ndarray
    extent: float
    speed: float

    def grid(self, nodes: int, reach: float) -> tuple[np.ndarray, ...]:
        values = np.column_stack([self.U, self.solid])
        grid = to_grid(self.Z, values, self.extent / nodes, reach=reach)
        return grid.x, grid.y, *grid.values

    def arrows(self, Z: np.ndarray, U: np.ndarray, solid: np.ndarray, longest: float) -> None:
        moving, U = readable(U, self.speed)
        if not moving.any():
            return
        look: dict[str, Any] = {"width": 0.003 * self.extent, "headwidth": 4, "headlength": 4.5}
        look |= {"angles": "xy", "units": "xy", "scale_units": "xy", "scale": 1, "pivot": "middle"}
        arrows = *Z[moving].T, *(U * longest * self.extent).T, solid[moving].round()
        look |= {"edgecolors": "white", "linewidths": 0.25 * (1 - arrows[-1])}
        self.ax.quiver(*arrows, headaxislength=4, **look, **SUPPORT)


def stream(
    adata: AnnData, *, ax: Axes | None = None, condition: str | None = None, **options: Any
) -> Axes:
    """Streamlines, wider where the flow is faster.

    Parameters
    ----------
    condition
        Which condition to draw. A cohort with several must name one.
    **options
        ``fade=False`` draws unsupported flow like the rest. ``legend=False`` omits the legend.
        `color` names a column of obs or a gene, and `basis` an embedding in obsm that has arrows.
    """
    scene = set_scene(adata, ax, condition, **options)
    lines, widths, heads = strokes(scene.Z, scene.U, scene.solid, scene.extent, scene.speed)
    # In a small panel the heads keep their size on paper, or the direction could not be read.
    pixels = (np.array(scene.ax.bbox.size) / np.ptp(scene.ax.viewLim, axis=0)).min() * scene.extent
    growth = np.clip(4 * scene.ax.figure.dpi / pixels, 1, 2)
    heads = [head.mean(0) + (head - head.mean(0)) * growth for head in heads]
    inks = [style.INK if line.solid else style.FADED for line in lines]
    paths = LineCollection([line.points for line in lines], colors=inks, linewidths=widths)
    # Grey is lost among dense cells, unless white lies under it.
    faded = np.flatnonzero([not line.solid for line in lines])
    under = [part for n in faded for part in (lines[n].points, heads[n][[0, 1, 2, 0]])]
    casing = LineCollection(
        under, colors="white", linewidths=np.take(widths, faded).repeat(2) + 0.7
    )
    for collection in (casing, paths, PolyCollection(heads, facecolors=inks, lw=0, zorder=2)):
        scene.ax.add_collection(collection, autolim=False)
    return scene.ax


def strokes(
    Z: np.ndarray, U: np.ndarray, solid: np.ndarray, extent: float, speed: float
) -> tuple[list[Streamline], list[float], list[np.ndarray]]:
    """Streamlines, with the width in points and the arrowhead of each."""
    lines = streamlines(Z, U, solid, LINE_GAP * extent)
    paces = ratio(np.array([line.speed for line in lines]), speed, 1).clip(0, 1)
    heads = [
        line.head(HEAD * extent * (0.7 + 0.3 * pace))
        for line, pace in zip(lines, paces, strict=True)
    ]
    return lines, (0.4 + 0.9 * paces).tolist(), heads


def grid_arrows(
    adata: AnnData, *, ax: Axes | None = None, condition: str | None = None, **options: Any
) -> Axes:
    """The mean arrow at each point of a grid that has cells near it. Options as for `stream`."""
    scene = set_scene(adata, ax, condition, **options)
    x, y, u, v, solid = scene.grid(34, 0.5)
    Z = np.dstack(np.meshgrid(x, y))[~np.ma.getmaskarray(u)]
    U = np.column_stack([np.ma.compressed(u), np.ma.compressed(v)])
    scene.arrows(Z, U, np.ma.compressed(solid), 0.03)
    return scene.ax


def cell_arrows(
    adata: AnnData, *, ax: Axes | None = None, condition: str | None = None, **options: Any
) -> Axes:
    """The arrows of single cells, chosen far enough apart to be read. Options as for `stream`."""
    scene = set_scene(adata, ax, condition, **options)
    some = apart(scene.Z, 0.028 * scene.extent)
    scene.arrows(scene.Z[some], scene.U[some], scene.solid[some], 0.04)
    return scene.ax


def flow_3d(
    adata: AnnData,
    *,
    ax: Any = None,
    condition: str | None = None,
    fade: bool = True,
    legend: bool = True,
    color: str | None = None,
    basis: str | None = None,
) -> Axes:
    """Cells and arrows in a 3-D embedding. `ax` must have the "3d" projection."""
    adata = view(adata, color=color, basis=basis)
    ax, cells = style.axes_for(ax, projection="3d"), style.cells_of(adata, condition)
    Z, U = np.asarray(Key.EMBEDDING.of(adata)), np.asarray(Key.ARROWS.of(adata))
    ax.computed_zorder = False  # keeps the arrows in front of the cells
    style.draw_cells(ax, adata, Z, cells, size=0.4)
    extent = np.ptp(Z, axis=0).max()
    some = cells[apart(Z[cells], 0.05 * extent)]
    some = some[capped_sample(len(some), 250, 0)]
    moving, arrows = readable(U[some], fast(U))
    some, arrows = some[moving], arrows * 0.07 * extent
    solid = solid_cells(adata, fade)[some]
    for chosen, colour in [(solid, style.INK), (~solid, style.FADED)]:
        if chosen.any():
            ax.quiver(
                *Z[some][chosen].T,
                *arrows[chosen].T,
                color=colour,
                linewidth=0.9,
                arrow_length_ratio=0.45,
            )
    ax.set(aspect="equal", xticklabels=[], yticklabels=[], zticklabels=[])
    ax.locator_params(nbins=4)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_pane_color("#fafafa")
    caption(ax, adata, cells, condition)
    if legend:
        style.add_legend(ax, style.cluster_key(adata, numbered=False) + flow_key(adata, fade))
    return ax


def set_scene(
    adata: AnnData,
    ax: Axes | None,
    condition: str | None,
    fade: bool = True,
    legend: bool = True,
    **choices: str | None,
) -> Scene:
    adata = view(adata, **choices)
    axes, cells = style.axes_for(ax), style.cells_of(adata, condition)
    Z, U = plane(adata)
    draw_map(axes, adata, Z, cells)
    caption(axes, adata, cells, condition)
    if legend:
        style.add_legend(axes, style.cluster_key(adata) + flow_key(adata, fade))
    solid = solid_cells(adata, fade)[cells].astype(float)
    return Scene(axes, Z[cells], U[cells], solid, float(np.ptp(Z, axis=0).max()), fast(U))


def plane(adata: AnnData) -> tuple[np.ndarray, np.ndarray]:
    """The first two axes of the embedding and of its arrows. One axis is spread into a band."""
    Z, U = (np.asarray(key.of(adata), float) for key in (Key.EMBEDDING, Key.ARROWS))
    if Z.shape[1] > 1:
        return Z[:, :2], U[:, :2]
    band = np.random.default_rng(0).uniform(0, np.ptp(Z) / 5, len(Z))
    return np.column_stack([Z, band]), np.column_stack([U, np.zeros(len(Z))])


def draw_map(
    ax: Axes, adata: AnnData, Z: np.ndarray, cells: np.ndarray, alpha: float = 0.6
) -> dict[str, np.ndarray]:
    """Draw the cells and mark their clusters. Returns a central cell's position in each."""
    points = min(rcParams["font.size"] - 1, 8)
    size = min(ax.bbox.width / ax.figure.dpi / 4, 1) ** 1.5  # dots shrink with a small panel
    style.draw_cells(ax, adata, Z, cells, size=size, alpha=alpha)
    margin = 0.04 * np.ptp(Z, axis=0).max()
    low, high = Z.min(0) - margin, Z.max(0) + margin
    # Layout has yet to give the Axes its size, and will make it a little larger than this.
    inches = 1.1 * np.array(ax.bbox.size) / ax.figure.dpi
    anchors, places, sizes = name_places(adata, Z, ((high - low) / inches).max() / 72 * points)
    clusters, names, colours = (
        adata.obs["clusters"].array,
        style.map_names(adata),
        style.palette(adata),
    )
    present = np.unique(clusters.codes[cells])
    if COLOUR in adata.obs:  # the colours and the legend no longer stand for clusters
        colours = [style.FADED] * len(names)
    marked = present[: 0 if COLOUR in adata.obs and names != list(clusters.categories) else None]
    for code in marked:
        patch = {"boxstyle": "round,pad=0.15", "fc": "#ffffffd9", "ec": colours[code], "lw": 0.8}
        look: dict[str, Any] = {"ha": "center", "va": "center", "size": points, "zorder": 5}
        x, y = places[code]
        ax.text(x, y, style.literal(names[code]), bbox=patch, in_layout=False, **look)
    leaders = list(np.stack([anchors, places], axis=1)[marked])
    inks = [colours[code] for code in marked]
    ax.add_collection(LineCollection(leaders, colors=inks, linewidths=0.8, zorder=0.5))
    low = np.minimum(low, (places - 0.6 * sizes).min(0))
    high = np.maximum(high, (places + 0.6 * sizes).max(0))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    return {clusters.categories[code]: anchors[code] for code in present}


def name_places(adata: AnnData, Z: np.ndarray, em: float) -> tuple[np.ndarray, ...]:
    """Each cluster's central cell, and the place and size of its name in letters `em` high."""
    codes, names = adata.obs["clusters"].cat.codes.to_numpy(), style.map_names(adata)
    anchors = np.tile(Z[0], (len(names), 1))
    for code in np.unique(codes):
        points = Z[codes == code]
        anchors[code] = points[np.linalg.norm(points - np.median(points, 0), axis=1).argmin()]
    sizes = em * np.array([(0.58 * len(name) + 0.6, 1.5) for name in names])
    return anchors, label_places(Z, anchors, sizes), sizes


def caption(ax: Axes, adata: AnnData, cells: np.ndarray, condition: str | None) -> None:
    verdict = Verdict.of(
        adata.obs["clusters"].cat.codes.to_numpy()[cells], supported_cells(adata, True)[cells]
    )
    lines = [style.literal(condition or ""), verdict.warning("the arrows")]
    ax.set_title("\n".join(filter(None, lines)), color=style.INK if verdict.supported else ALERT)


def was_tested(adata: AnnData) -> bool:
    """A file from before release 0.3.0 may hold flow that was not tested."""
    return bool(Table.CLUSTER_EVIDENCE.of(adata)["tested"].any())


def solid_cells(adata: AnnData, fade: bool) -> np.ndarray:
    """The cells whose arrows are drawn bold."""
    against = np.asarray(Key.AGAINST_LINEAGE.get(adata, False))
    return supported_cells(adata, fade) & ~(against & fade)


def supported_cells(adata: AnnData, fade: bool) -> np.ndarray:
    return Key.SUPPORTED.of(adata).to_numpy() | (not (fade and was_tested(adata)))


def flow_key(adata: AnnData, fade: bool) -> list[Line2D]:
    """Legend entries that say what the ink of the flow means."""
    if not was_tested(adata):
        return line_key({"flow, not tested against noise": style.INK})
    if not fade:
        return line_key({"flow, supported or not": style.INK})
    return line_key({"supported flow": style.INK, "not supported (faded)": style.FADED})


def line_key(colours: dict[str, str]) -> list[Line2D]:
    return [Line2D([], [], color=colour, label=label) for label, colour in colours.items()]


def fast(U: np.ndarray) -> float:
    """The speed that is drawn at full length."""
    return float(np.percentile(np.linalg.norm(U, axis=1), 90))


def capped(U: np.ndarray, speed: float) -> np.ndarray:
    return unit(U) * ratio(np.linalg.norm(U, axis=-1, keepdims=True), speed).clip(0, 1)


def readable(U: np.ndarray, speed: float) -> tuple[np.ndarray, np.ndarray]:
    """Which arrows have a direction to show, and those at lengths that leave room for a head."""
    U = capped(U, speed or np.linalg.norm(U, axis=1).max(initial=0))
    moving = np.linalg.norm(U, axis=1) > 0.02
    return moving, 0.35 * unit(U[moving]) + 0.65 * U[moving]
