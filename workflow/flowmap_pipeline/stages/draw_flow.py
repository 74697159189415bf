"""The maps of the flow, and the figures of clusters and conditions: which plots go into each."""

from collections.abc import Callable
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
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.stages.comparison_figures import comparison_figures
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
    draws: list[Any] = [
        partial(plots.lineage, adata, condition=name, legend=False) for name in names
    ]
    found["lineage"] = partial(panels, draws, size, clusters + summary.lineage_key())
    found["splicing_shares"] = partial(splicing_shares, adata)
    if Key.EMBEDDING.of(adata).shape[1] == 3:
        draws = by_condition(plots.flow_3d)
        found["flow_3d"] = partial(panels, draws, (5, 5), plain + inks, projection="3d")
    return found | comparison_figures(data, adata, size)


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
