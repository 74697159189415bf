"""Plots of single genes."""

from typing import Any, Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.spline import Spline
from flowmap_core.plots import flow, style
from flowmap_core.plots.view import MOMENTS, view
from flowmap_core.result import Key

MOST_POINTS = 4000


def phase_portrait(
    adata: AnnData, gene: str, *, ax: Axes | None = None, color: str | None = None
) -> Axes:
    """Unspliced against spliced. Cells above the dashed steady state are raising the gene.

    Under the dynamical model, the solid curve is the fitted course of the gene.
    """
    adata = view(adata, color=color, gene=gene)
    axes, row = style.axes_for(ax), adata.var.loc[gene]
    points = np.column_stack([expression(adata, layer, gene) for layer in MOMENTS])
    style.draw_cells(axes, adata, points, capped_sample(len(points), MOST_POINTS, 0), size=0.3)
    origin, slope = (0, 0), row.get(Key.RATIO.entry, np.nan)
    if np.isfinite(row.get("fit_alpha", np.nan)):
        course = fitted_course(row)
        axes.plot(*course.T, color=style.INK, linewidth=1.2)
        origin, slope = tuple(course[0]), row["fit_gamma"] / row["fit_beta"]
    if np.isfinite(slope):
        axes.axline(origin, slope=slope, color=style.INK, linestyle="--", linewidth=1)
    note = "" if row[Key.VELOCITY_GENES.entry] else "\n(not a velocity gene)"
    axes.set_title(style.literal(gene) + note, style="italic")
    axes.set(xlabel="spliced", ylabel="unspliced")
    axes.locator_params(nbins=3)
    return axes


def fitted_course(fit: Any) -> np.ndarray:
    """(m, 2) spliced and unspliced levels, as a gene of scVelo's fit is switched on and off."""
    from scipy.linalg import expm  # only the dynamical model comes here

    alpha, beta, gamma = fit["fit_alpha"], fit["fit_beta"] * fit["fit_scaling"], fit["fit_gamma"]
    levels, ramp = [np.array([0, 0, 1.0])], np.linspace(0, 1, 100)[:, None, None] ** 2
    for rate, time in [(alpha, fit["fit_t_"]), (0, 8 / min(beta, gamma))]:
        kinetics = np.array([[-gamma, beta, 0], [0, -beta, rate], [0, 0, 0]])
        levels += list(expm(ramp * time * kinetics) @ levels[-1])
    return np.array(levels)[:, :2] * [1, fit["fit_scaling"]] + [fit["fit_s0"], fit["fit_u0"]]


def gene_map(
    adata: AnnData,
    gene: str,
    *,
    ax: Axes | None = None,
    show: Literal["expression", "velocity"] = "expression",
    condition: str | None = None,
    basis: str | None = None,
) -> Axes:
    """A gene's smoothed spliced counts on the map, or the velocity that its portrait implies."""
    if show not in ("expression", "velocity"):
        raise ValueError(f'show must be "expression" or "velocity", not {show!r}')
    adata, axes = view(adata, gene=gene, basis=basis), style.axes_for(ax)
    values = expression(adata, Key.MS if show == "expression" else Key.VELOCITY, gene)
    sizes = np.abs(np.nan_to_num(values))
    top = np.percentile(sizes, 99) or sizes.max() or 1
    scale = {"vmin": 0} if show == "expression" else {"vmin": -top, "cmap": style.SIGNED}
    cells = np.arange(adata.n_obs) if condition is None else style.cells_of(adata, condition)
    style.draw_values(axes, flow.plane(adata)[0], values, cells, show, vmax=top, **scale)
    axes.set_title(style.literal(gene), style="italic")
    return axes


def fitted_gene(
    adata: AnnData, gene: str, *, ax: Axes | None = None, color: str | None = None
) -> Axes:
    """A velocity gene's smoothed expression against the spline's value at each cell."""
    adata = view(adata, color=color, gene=gene)
    axes, spline = style.axes_for(ax), Spline(**Key.SPLINE.of(adata))
    column = list(Key.SPLINE_GENES.of(adata)).index(gene)
    fitted = spline.of_genes([column])(Key.EMBEDDING.of(adata))
    points = np.column_stack([fitted, expression(adata, Key.MS, gene)])
    style.draw_cells(axes, adata, points, capped_sample(len(points), MOST_POINTS, 0), size=0.3)
    axes.axline((0, 0), slope=1, color=style.INK, linestyle="--", linewidth=1)
    title = f"{style.literal(gene)}, held-out R² {Key.SPLINE_R2.of(adata)[gene]:.2f}"
    axes.set(title=title, xlabel="spline", ylabel="smoothed spliced counts")
    return axes


def expression(adata: AnnData, layer: Key, gene: str) -> np.ndarray:
    return np.asarray(layer.of(adata)[:, adata.var_names.get_loc(gene)])
