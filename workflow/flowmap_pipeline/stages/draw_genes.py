"""The figures that show the counts of single genes: which plots go into each."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib import rc_context
from matplotlib.figure import Figure

from flowmap_core import plots
from flowmap_core.plots import style
from flowmap_core.plots.panels import panels
from flowmap_pipeline.inputs.gene_lists import featured_genes, match_genes
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.stages.comparison_figures import with_moments
from flowmap_pipeline.store.figures import Drawing
from flowmap_pipeline.store.reading import Steps

MAPPED_GENES = 3


def draw_genes(data: Steps, figures: Figures) -> dict[str, Drawing]:
    adata, found = data.annotations(), dict[str, Drawing]()
    plain = style.cluster_key(adata, numbered=False)
    genes = with_moments(data, adata, featured_genes(adata.var, figures.genes))
    draws = [partial(plots.phase_portrait, genes, gene) for gene in genes.var_names]
    found["phase_portraits"] = partial(panels, draws, (2.7, 2.4), plain)
    asked = match_genes(genes.var, figures.genes)[0]
    mapped = genes.var_names[asked | (np.arange(genes.n_vars) < MAPPED_GENES)]
    found["gene_maps"] = partial(gene_maps, genes, mapped)
    found["overview"] = partial(plots.overview, genes, fade=figures.fade_unsupported)
    draws = [partial(plots.spline_r2, adata), partial(plots.fitted_gene, genes, genes.var_names[0])]
    draws.append(partial(plots.tangent_share, adata))
    return found | {"spline_fit": partial(panels, draws, (3.6, 3.2), plain)}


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
