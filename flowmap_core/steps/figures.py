"""The figure files: the plots laid out in panels, as PNG and PDF."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import combinations, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from fontTools.ttLib import TTFont
from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flowmap_core import plots
from flowmap_core.genes import match_genes
from flowmap_core.keys import conditions, diagnostic
from flowmap_core.plots import flow, style
from flowmap_core.store import Steps

TOP_GENES, MOST_PAIRS = 6, 12
FALLBACK_FONTS = ["Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Droid Sans Fallback"]
RC: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # saves measuring every tick label to place each title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # keeps text editable
}

logger = logging.getLogger(__name__)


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


def featured_genes(var: pd.DataFrame, wanted: Sequence[str]) -> np.ndarray:
    """The indices of the genes that push the flow most, then of those asked for."""
    top = np.argsort(-var[diagnostic("flow_share")].to_numpy())[:TOP_GENES]
    asked, missing = match_genes(var, wanted)
    if missing:
        logger.warning("Cannot show %s: add them to genes.keep", ", ".join(missing))
    return np.array(list(dict.fromkeys([*top, *np.flatnonzero(asked)])))


def portrait_genes(data: Steps, adata: AnnData, wanted: Sequence[str]) -> AnnData:
    """The featured genes, with their moments."""
    genes = featured_genes(adata.var, wanted)
    layers = {name: data.layer(name, genes) for name in ("Ms", "Mu")}
    obsm = {"X_umap": adata.obsm["X_umap"]}
    return AnnData(
        obs=adata.obs, var=adata.var.iloc[genes], uns=adata.uns, obsm=obsm, layers=layers
    )


def panels(
    draws: Sequence[Callable[..., Any]],
    size: tuple[float, float],
    key: list[Line2D] | None = None,
    **options: Any,
) -> Figure:
    """A figure with a panel of `size` inches for each plot, and one legend for all."""
    columns = 2 if len(draws) == 4 else min(len(draws), 3)
    rows = -(-len(draws) // columns)
    width, height = size[0] * columns, size[1] * rows
    if key:
        width += style.legend_columns(key) * (0.6 + text_width([str(k.get_label()) for k in key]))
        height = max(height, 0.3 + 0.18 * len(key) / style.legend_columns(key))
    figure = Figure((width, height), layout="constrained")
    for number, draw in enumerate(draws, 1):
        draw(ax=figure.add_subplot(rows, columns, number, **options))
    if key:
        style.add_legend(figure, key, loc="outside right center")
    return figure


def text_width(texts: Sequence[str]) -> float:
    """About how many inches the longest line of small text takes."""
    return 0.066 * max(len(line) for text in texts for line in text.split("\n"))


@contextmanager
def plain_font() -> Iterator[list[str]]:
    """Font families: DejaVu Sans without its layout tables, then those for the letters it lacks.

    Cutting those tables down for each PDF takes a third of the job's time, and their ligatures
    make words such as "flow" hard to edit.
    """
    installed = font_manager.fontManager.ttflist
    fallbacks = [name for name in FALLBACK_FONTS if any(font.name == name for font in installed)]
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "plain.ttf"))
        with TTFont(font_manager.findfont("DejaVu Sans"), recalcTimestamp=False) as font:
            for table in {"GSUB", "GPOS", "GDEF", "MATH"} & set(font.keys()):
                del font[table]
            font.save(path)
        # The name is this file's alone, because Matplotlib remembers where it found each name.
        entry = font_manager.FontEntry(path, name=Path(folder).name, size="scalable")
        installed.append(entry)
        try:
            yield [entry.name, *fallbacks]
        finally:
            installed.remove(entry)


def save(figures: Iterator[tuple[str, Figure]], folder: Path, dpi: int) -> None:
    folder.mkdir(exist_ok=True)
    with plain_font() as family, rc_context({**RC, "font.family": family}):
        for name, figure in figures:
            figure.savefig(folder / f"{name}.png", dpi=dpi, pil_kwargs={"compress_level": 2})
            figure.set_layout_engine(None)  # the layout is settled; the PDF need not repeat it
            figure.savefig(folder / f"{name}.pdf", dpi=dpi, metadata={"CreationDate": None})
            logger.info("Drew %s", name)
