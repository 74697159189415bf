"""The flow on the embedding. Where the evidence does not support it, it is drawn faded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from flowmap_core.keys import diagnostic
from flowmap_core.maths.arrays import capped_sample, ratio, unit
from flowmap_core.maths.grid import to_grid
from flowmap_core.plots import style

SUPPORT: dict[str, Any] = {
    "cmap": ListedColormap([style.FADED, style.INK]),
    "norm": Normalize(0, 1),
}
HALO = [withStroke(linewidth=2.5, foreground="#ffffffdd")]
ALERT = "#B2182B"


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
        U = capped(U, self.speed) * longest * self.extent
        shape = {"width": 0.003, "headwidth": 4, "headlength": 4.5, "headaxislength": 4}
        self.ax.quiver(
            *Z.T, *U.T, solid, angles="xy", scale_units="xy", scale=1, **shape, **SUPPORT
        )


def stream(
    adata: AnnData, *, ax: Axes | None = None, condition: str | None = None, **options: bool
) -> Axes:
    """Streamlines, wider where the flow is faster.

    Parameters
    ----------
    condition
        Which condition to draw. A cohort with several must name one.
    **options
        ``fade=False`` draws unsupported flow like the rest. ``legend=False`` omits the legend.
    """
    scene = set_scene(adata, ax, condition, **options)
    x, y, u, v, solid = scene.grid(110, 1.4)
    width = 0.4 + 1.1 * ratio(np.hypot(u.data, v.data), scene.speed).clip(0, 1)
    look = {"density": 2, "minlength": 0.05, "maxlength": 0.5, "arrowsize": 0.9}
    scene.ax.streamplot(x, y, u, v, color=solid.data, linewidth=width, **look, **SUPPORT)
    return scene.ax


def grid_arrows(
    adata: AnnData, *, ax: Axes | None = None, condition: str | None = None, **options: bool
) -> Axes:
    """The mean arrow at each point of a grid that has cells near it. Options as for `stream`."""
    scene = set_scene(adata, ax, condition, **options)
    x, y, u, v, solid = scene.grid(34, 0.5)
    Z = np.dstack(np.meshgrid(x, y))[~np.ma.getmaskarray(u)]
    U = np.column_stack([np.ma.compressed(u), np.ma.compressed(v)])
    scene.arrows(Z, U, np.ma.compressed(solid), 0.038)
    return scene.ax


def cell_arrows(
    adata: AnnData, *, ax: Axes | None = None, condition: str | None = None, **options: bool
) -> Axes:
    """The arrows of up to 400 cells. Options as for `stream`."""
    scene = set_scene(adata, ax, condition, **options)
    some = capped_sample(len(scene.Z), 400, 0)
    scene.arrows(scene.Z[some], scene.U[some], scene.solid[some], 0.045)
    return scene.ax


def flow_3d(
    adata: AnnData,
    *,
    ax: Any = None,
    condition: str | None = None,
    fade: bool = True,
    legend: bool = True,
) -> Axes:
    """Cells and arrows in a 3-D embedding. `ax` must have the "3d" projection."""
    ax, cells = style.axes_for(ax, projection="3d"), style.cells_of(adata, condition)
    Z, U = np.asarray(adata.obsm["X_umap"]), np.asarray(adata.obsm["velocity_umap"])
    ax.computed_zorder = False  # keeps the arrows in front of the cells
    style.draw_cells(ax, adata, Z, cells, size=0.4)
    some = cells[capped_sample(len(cells), 200, 0)]
    arrows = capped(U[some], fast(U)) * 0.09 * np.ptp(Z, axis=0).max()
    solid = solid_cells(adata, fade)[some]
    for chosen, colour in [(solid, style.INK), (~solid, style.FADED)]:
        if chosen.any():
            ax.quiver(*Z[some][chosen].T, *arrows[chosen].T, color=colour, linewidth=0.8)
    ax.set(aspect="equal", xticklabels=[], yticklabels=[], zticklabels=[])
    caption(ax, adata, cells, condition)
    if legend:
        style.add_legend(ax, style.cluster_key(adata, numbered=False) + flow_key(adata, fade))
    return ax


def flow_difference(
    adata: AnnData, first: str, second: str, *, ax: Axes | None = None, legend: bool = True
) -> Axes:
    """In each cluster, the mean arrow of condition `second` less that of `first`."""
    ax = style.axes_for(ax)
    Z, U = plane(adata)
    centres = draw_map(ax, adata, Z, np.arange(adata.n_obs))
    table = adata.uns["flowmap"]["tables"]["condition_comparison"]
    table = table[table[["condition_a", "condition_b"]].isin([first, second]).all(axis=1)]
    sides = [style.cells_of(adata, name) for name in (first, second)]
    labels = adata.obs["clusters"].to_numpy()
    for row in table.dropna(subset="effect").itertuples():
        a, b = (U[cells[labels[cells] == row.cluster]].mean(0) for cells in sides)
        arrow = capped(b - a, fast(U)) * 0.2 * np.ptp(Z, axis=0).max()
        colour = ALERT if row.q_value < 0.05 else style.FADED
        shape = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.008, "zorder": 4}
        ax.quiver(*centres[row.cluster], *arrow, color=colour, **shape)
    ax.set_title(f"{style.literal(second)} minus {style.literal(first)}")
    if legend:
        style.add_legend(ax, style.cluster_key(adata) + difference_key())
    return ax


def set_scene(
    adata: AnnData, ax: Axes | None, condition: str | None, fade: bool = True, legend: bool = True
) -> Scene:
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
    Z, U = (np.asarray(adata.obsm[key], float) for key in ("X_umap", "velocity_umap"))
    if Z.shape[1] > 1:
        return Z[:, :2], U[:, :2]
    band = np.random.default_rng(0).uniform(0, np.ptp(Z) / 5, len(Z))
    return np.column_stack([Z, band]), np.column_stack([U, np.zeros(len(Z))])


def draw_map(ax: Axes, adata: AnnData, Z: np.ndarray, cells: np.ndarray) -> dict[str, np.ndarray]:
    """Draw the cells and mark their clusters. Returns a central cell's position in each."""
    style.draw_cells(ax, adata, Z, cells)
    clusters, centres = adata.obs["clusters"].array, {}
    for code, name in enumerate(style.map_names(adata)):
        if len(points := Z[cells[clusters.codes[cells] == code]]):
            centre = points[np.linalg.norm(points - np.median(points, 0), axis=1).argmin()]
            centres[clusters.categories[code]] = centre
            look = {"ha": "center", "va": "center", "size": 7.5, "weight": "bold", "zorder": 5}
            ax.annotate(style.literal(name), centre, path_effects=HALO, **look)
    margin = 0.04 * np.ptp(Z, axis=0).max()
    low, high = Z.min(0) - margin, Z.max(0) + margin
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    return centres


def caption(ax: Axes, adata: AnnData, cells: np.ndarray, condition: str | None) -> None:
    none = was_tested(adata) and not adata.obs[diagnostic("supported")].iloc[cells].any()
    lines = [
        style.literal(condition or ""),
        "No flow is supported: do not interpret the arrows" * none,
    ]
    ax.set_title("\n".join(filter(None, lines)), color=ALERT if none else style.INK)


def was_tested(adata: AnnData) -> bool:
    return bool(adata.uns["flowmap"]["tables"]["cluster_evidence"]["tested"].any())


def solid_cells(adata: AnnData, fade: bool) -> np.ndarray:
    return adata.obs[diagnostic("supported")].to_numpy() | (not (fade and was_tested(adata)))


def flow_key(adata: AnnData, fade: bool) -> list[Line2D]:
    """Legend entries that say what the ink of the flow means."""
    if not was_tested(adata):
        return line_key({"flow, not tested against noise": style.INK})
    if not fade:
        return line_key({"flow, supported or not": style.INK})
    return line_key({"supported flow": style.INK, "not supported (faded)": style.FADED})


def difference_key() -> list[Line2D]:
    return line_key({"differs, q < 0.05": ALERT, "not shown to differ": style.FADED})


def line_key(colours: dict[str, str]) -> list[Line2D]:
    return [Line2D([], [], color=colour, label=label) for label, colour in colours.items()]


def fast(U: np.ndarray) -> float:
    """The speed that is drawn at full length."""
    return float(np.percentile(np.linalg.norm(U, axis=1), 90))


def capped(U: np.ndarray, speed: float) -> np.ndarray:
    return unit(U) * ratio(np.linalg.norm(U, axis=-1, keepdims=True), speed).clip(0, 1)
