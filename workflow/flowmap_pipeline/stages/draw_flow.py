"""The figures that do not depend on tau: which plots go into each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from flowmap_core import plots
from flowmap_core.maths.groups import conditions
from flowmap_core.plots import flow, style
from flowmap_core.plots.panels import panels
from flowmap_core.result import Key
from flowmap_pipeline.inputs.gene_lists import featured_genes
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.stages.comparison_figures import comparison_figures, with_moments
from flowmap_pipeline.store.figures import Drawing
from flowmap_pipeline.store.reading import Steps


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
    if Key.EMBEDDING.of(adata).shape[1] == 3:
        draws = by_condition(plots.flow_3d)
        found["flow_3d"] = partial(panels, draws, (5, 5), plain + inks, projection="3d")
    found |= comparison_figures(data, adata, size)

    genes = with_moments(data, adata, featured_genes(adata.var, figures.genes))
    draws = [partial(plots.phase_portrait, genes, gene) for gene in genes.var_names]
    found["phase_portraits"] = partial(panels, draws, (2.7, 2.4), plain)
    draws = [partial(plots.spline_r2, adata), partial(plots.fitted_gene, genes, genes.var_names[0])]
    draws.append(partial(plots.tangent_share, adata))
    return found | {"spline_fit": partial(panels, draws, (3.6, 3.2), plain)}
