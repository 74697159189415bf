"""The figure steps: which plots go into each figure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure

from flowmap_core import plots
from flowmap_core.genes import featured_genes
from flowmap_core.keys import conditions
from flowmap_core.plots import flow, style
from flowmap_core.plots.panels import panels, text_width
from flowmap_core.store import Steps

MOST_PAIRS = 12


def flow_figures(data: Steps, settings: Mapping[str, Any]) -> Iterator[tuple[str, Figure]]:
    """The figures that do not depend on tau."""
    adata, fade = data.annotations(), settings["fade_unsupported"]
    names = list(conditions(adata.obs).categories)
    width, height = np.ptp(flow.plane(adata)[0], axis=0)
    size = (5.2 * np.clip(width / height, 0.6, 1), 5.2 * np.clip(height / width, 0.5, 1) + 0.3)
    clusters = style.cluster_key(adata)

    def by_condition(plot: Callable[..., Any]) -> list[Callable[..., Any]]:
        return [partial(plot, adata, condition=name, fade=fade, legend=False) for name in names]

    for plot in (plots.stream, plots.grid_arrows, plots.cell_arrows):
        yield plot.__name__, panels(by_condition(plot), size, clusters + flow.flow_key(adata, fade))
    plain = style.cluster_key(adata, numbered=False)
    if adata.obsm["X_umap"].shape[1] == 3:
        key = plain + flow.flow_key(adata, fade)
        yield "flow_3d", panels(by_condition(plots.flow_3d), (5, 5), key, projection="3d")
    if pairs := list(islice(combinations(names, 2), MOST_PAIRS)):
        draws = [partial(plots.flow_difference, adata, *pair, legend=False) for pair in pairs]
        yield "flow_difference", panels(draws, size, clusters + flow.difference_key())

    genes = portrait_genes(data, adata, settings["genes"])
    draws = [partial(plots.phase_portrait, genes, gene) for gene in genes.var_names]
    yield "phase_portraits", panels(draws, (2.7, 2.4), plain)
    draws = [partial(plots.spline_r2, adata), partial(plots.fitted_gene, genes, genes.var_names[0])]
    yield "spline_fit", panels([*draws, partial(plots.tangent_share, adata)], (3.6, 3.2), plain)


def score_figures(data: Steps, settings: Mapping[str, Any]) -> Iterator[tuple[str, Figure]]:
    """The figures of the transition scores."""
    adata = data.annotations()
    parts = (plots.best_cosines, plots.score_entropy, plots.rule_comparison)
    yield "transition_diagnostics", panels([partial(plot, adata) for plot in parts], (3.6, 3.2))
    labels = adata.obs["clusters"].cat.categories
    side = max(3.2, 0.17 * len(labels)) + text_width([style.literal(label) for label in labels])
    draws = [
        partial(plots.cluster_flows, adata, condition=name, fade=settings["fade_unsupported"])
        for name in conditions(adata.obs).categories
    ]
    yield "cluster_flows", panels(draws, (side + 1.6, side + 0.5))


def portrait_genes(data: Steps, adata: AnnData, wanted: Sequence[str]) -> AnnData:
    """The featured genes, with their moments."""
    genes = featured_genes(adata.var, wanted)
    layers = {name: data.layer(name, genes) for name in ("Ms", "Mu")}
    obsm = {"X_umap": adata.obsm["X_umap"]}
    return AnnData(
        obs=adata.obs, var=adata.var.iloc[genes], uns=adata.uns, obsm=obsm, layers=layers
    )
