"""The figures that do not depend on tau: which plots go into each."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib import rc_context
from matplotlib.figure import Figure

from flowmap_core import plots
from flowmap_core.maths.groups import conditions
from flowmap_core.plots import flow, style, summary
from flowmap_core.plots.panels import panels
from flowmap_core.result import Key
from flowmap_pipeline.inputs.gene_lists import featured_genes, match_genes
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.stages.comparison_figures import comparison_figures, with_moments
from flowmap_pipeline.store.figures import Drawing
from flowmap_pipeline.store.reading import Steps

MAPPED_GENES = 3


def draw_flow(data: Steps, figures: Figures) -> dict[str, Drawing]:
    adata, fade = data.annotations(), figures.fade_unsupported
    names = list(conditions(adata.obs).categories)
    width, height = np.ptp(flow.plane(adata)[0], axis=0)
    size = (5.2 * np.clip(width / height, 0.6, 1), 5.2 * np.clip(height / width, 0.5, 1) + 0.3)
    clusters, plain = style.cluster_key(adata), style.cluster_key(adata, numbered=False)
    inks = flow.flow_key(adata, fade)
    found: dict[str, Drawing] = {}

    def by_condition(plot: Callable[..., Any]) -> list[Callable[..., Any]]:
        return [partial(plot, adata, condition=name, fade=fade, legend=False) for name in names]

    for plot in (plots.stream, plots.grid_arrows, plots.cell_arrows):
        found[plot.__name__] = partial(panels, by_condition(plot), size, clusters + inks)
    draws: list[Any] = [
        partial(plots.lineage, adata, condition=name, legend=False) for name in names
    ]
    found["lineage"] = partial(panels, draws, size, clusters + summary.lineage_key())
    found["splicing_shares"] = partial(splicing_shares, adata)
    if Key.EMBEDDING.of(adata).shape[1] == 3:
        draws = by_condition(plots.flow_3d)
        found["flow_3d"] = partial(panels, draws, (5, 5), plain + inks, projection="3d")
    found |= comparison_figures(data, adata, size)

    genes = with_moments(data, adata, featured_genes(adata.var, figures.genes))
    draws = [partial(plots.phase_portrait, genes, gene) for gene in genes.var_names]
    found["phase_portraits"] = partial(panels, draws, (2.7, 2.4), plain)
    asked = match_genes(genes.var, figures.genes)[0]
    mapped = genes.var_names[asked | (np.arange(genes.n_vars) < MAPPED_GENES)]
    found["gene_maps"] = partial(gene_maps, genes, mapped)
    found["overview"] = partial(plots.overview, genes, fade=fade)
    draws = [partial(plots.spline_r2, adata), partial(plots.fitted_gene, genes, genes.var_names[0])]
    draws.append(partial(plots.tangent_share, adata))
    return found | {"spline_fit": partial(panels, draws, (3.6, 3.2), plain)}


def splicing_shares(adata: AnnData) -> Figure:
    columns = {"clusters": "By cluster", "sample": "By sample"}
    bars = [min(adata.obs[name].nunique(), summary.MOST_BARS) for name in columns]
    with rc_context(style.PRINT):
        figure = Figure((style.PAGE, 0.95 + 0.19 * max(bars)), layout="constrained")
        for ax, (name, title) in zip(figure.subplots(1, 2), columns.items(), strict=True):
            plots.splicing_shares(adata, ax=ax, by=name).set_title(title)
            if adata.obs[name].nunique() <= summary.MOST_BARS:  # bars of one thickness in both
                ax.set_ylim(bottom=max(bars) - 0.5)
            ax.spines["left"].set_visible(False)
        key = [*ax.patches, *flow.line_key({"middle half of the cells": style.INK})]
        style.add_legend(figure, key, loc="outside lower center", ncols=3, fontsize=7)
    return figure


def gene_maps(genes: AnnData, names: Sequence[str]) -> Figure:
    """A row for each gene. Its layout is fixed, since finding one takes longer than drawing."""
    key = style.cluster_key(genes, numbered=False)
    columns, foot = style.page_legend(key)
    height = 1.9 * len(names) + foot
    with rc_context(style.PRINT):
        figure = Figure((style.PAGE, height))
        edges: Any = {"left": 0.07, "right": 0.99, "bottom": (foot + 0.4) / height, "wspace": 0.08}
        edges |= {"top": 1 - 0.3 / height, "hspace": 0.58, "width_ratios": [0.7, 1, 1]}
        rows = figure.subplots(len(names), 3, squeeze=False, gridspec_kw=edges)
        for gene, (portrait, expression, velocity) in zip(names, rows, strict=True):
            plots.phase_portrait(genes, gene, ax=portrait)
            plots.gene_map(genes, gene, ax=expression)
            plots.gene_map(genes, gene, ax=velocity, show="velocity")
        style.add_legend(figure, key, loc="lower center", ncols=columns, fontsize=7)
    return figure
