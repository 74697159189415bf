"""The report of a result in memory."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from anndata import AnnData

from flowmap_core.result import Key, Table
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.notebook.options import Given, chosen_settings, require_result
from flowmap_pipeline.report.page import FIGURES, render
from flowmap_pipeline.stages.check_robustness import figure as robustness
from flowmap_pipeline.stages.draw_flow import draw_flow
from flowmap_pipeline.stages.draw_genes import draw_genes
from flowmap_pipeline.stages.geometry.analyses import DRAW
from flowmap_pipeline.store.figures import as_png, drawn
from flowmap_pipeline.store.reading import Steps

SECTIONS = DRAW | {Table.ROBUSTNESS.entry: robustness.draw}


def write_report(
    result: AnnData,
    path: str | PathLike[str],
    settings: Given = None,
    *,
    name: str = "all",
    **sections: Any,
) -> Path:
    """Write the page of `result`, which comes from `analyse` or a flowmap.h5ad, to `path`.

    `name` is the cohort's in the title. The `figures` settings apply, given as to `analyse`.
    """
    require_result(result)
    if Table.LINEAGE.get(result) is None:
        raise InputError("This result is from before release 0.3.0. Analyse its counts again.")
    stored = {"figures": dict(Key.PARAMETERS.of(result).get("figures", {}))}
    figures, data = chosen_settings(stored, settings, sections).figures, Steps(result)
    drawings = draw_flow(data, figures) | draw_genes(data, figures)
    drawings = {k: draw for k, draw in drawings.items() if k in FIGURES}
    drawings |= {k: partial(SECTIONS[k], result) for k in Key.SECTIONS.get(result, {})}
    images = {}
    for key, draw in drawings.items():
        with drawn(draw) as figure:
            images[key] = as_png(figure, figures.dpi)
    path = Path(path).expanduser()
    path.write_text(render(data, name, images, figures), encoding="utf-8")
    return path
