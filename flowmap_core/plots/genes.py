"""Plots of single genes."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.spline import Spline
from flowmap_core.plots import style
from flowmap_core.plots.view import MOMENTS, view
from flowmap_core.result import Key

MOST_POINTS = 4000


def phase_portrait(
    adata: AnnData, gene: str, *, ax: Axes | None = None, color: str | None = None
) -> Axes:
    """Unspliced against spliced. Cells above the dashed steady state are raising the gene."""
    adata = view(adata, color=color, gene=gene)
    axes, row = style.axes_for(ax), adata.var.loc[gene]
    points = np.column_stack([expression(adata, layer, gene) for layer in MOMENTS])
    style.draw_cells(axes, adata, points, capped_sample(len(points), MOST_POINTS, 0), size=0.3)
    slope = row["fit_gamma"] / row["fit_beta"] if "fit_gamma" in row else row.get(Key.RATIO.entry)
    if slope is not None and np.isfinite(slope):
        axes.axline((0, 0), slope=slope, color=style.INK, linestyle="--", linewidth=1)
    note = "" if row[Key.VELOCITY_GENES.entry] else "\n(not a velocity gene)"
    axes.set(title=style.literal(gene) + note, xlabel="spliced", ylabel="unspliced")
    axes.locator_params(nbins=3)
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
