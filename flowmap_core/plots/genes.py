"""Plots of single genes."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from flowmap_core.keys import diagnostic
from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.spline import Spline
from flowmap_core.plots import style

MOST_POINTS = 4000


def phase_portrait(adata: AnnData, gene: str, *, ax: Axes | None = None) -> Axes:
    """Unspliced against spliced. Cells above the dashed steady state are raising the gene."""
    axes, row = style.axes_for(ax), adata.var.loc[gene]
    points = np.column_stack([expression(adata, layer, gene) for layer in ("Ms", "Mu")])
    style.draw_cells(axes, adata, points, capped_sample(len(points), MOST_POINTS, 0), size=0.3)
    slope = row["fit_gamma"] / row["fit_beta"] if "fit_gamma" in row else row.get("velocity_gamma")
    if slope is not None and np.isfinite(slope):
        axes.axline((0, 0), slope=slope, color=style.INK, linestyle="--", linewidth=1)
    note = "" if row["velocity_genes"] else "\n(not a velocity gene)"
    axes.set(title=style.literal(gene) + note, xlabel="spliced", ylabel="unspliced")
    axes.locator_params(nbins=3)
    return axes


def fitted_gene(adata: AnnData, gene: str, *, ax: Axes | None = None) -> Axes:
    """A velocity gene's smoothed expression against the spline's value at each cell."""
    axes, spline = style.axes_for(ax), Spline(**adata.uns["flowmap"]["spline"])
    column = list(adata.uns["flowmap"]["spline_genes"]).index(gene)
    fitted = spline.of_genes([column])(adata.obsm["X_umap"])
    points = np.column_stack([fitted, expression(adata, "Ms", gene)])
    style.draw_cells(axes, adata, points, capped_sample(len(points), MOST_POINTS, 0), size=0.3)
    axes.axline((0, 0), slope=1, color=style.INK, linestyle="--", linewidth=1)
    title = f"{style.literal(gene)}, held-out R² {adata.var.loc[gene, diagnostic('spline_r2')]:.2f}"
    axes.set(title=title, xlabel="spline", ylabel="smoothed spliced counts")
    return axes


def expression(adata: AnnData, layer: str, gene: str) -> np.ndarray:
    return np.asarray(adata.layers[layer][:, adata.var_names.get_loc(gene)])
