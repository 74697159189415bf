"""Putting the report's parts into one page."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from flowmap_core.plots.flow import flow_key
from flowmap_core.report import details, verdict, words
from flowmap_core.report.cautions import cautions
from flowmap_core.report.map_data import map_data
from flowmap_core.report.methods import methods
from flowmap_core.store import Steps

TEMPLATES = Path(__file__).parent / "templates"
SECTION_ROWS = 100


def render(
    data: Steps, cohort: str, figures: Path, sections: Sequence[Path], settings: Mapping[str, Any]
) -> str:
    """The page. `figures` is the folder of flow figures; `sections` describe further analyses."""
    adata = data.annotations()
    tables = adata.uns["flowmap"]["tables"]
    state, headline = verdict.headline(tables["cluster_evidence"])
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": words.counted, "inline_png": inline_png}
    return environment.get_template("page.html").render(
        cohort=cohort,
        cells=adata.n_obs,
        genes=int(adata.var["velocity_genes"].sum()),
        dimensions=adata.obsm["X_umap"].shape[1],
        tau=adata.uns["flowmap"]["tau"],
        state=state,
        headline=headline,
        routes=verdict.routes(tables),
        differences=verdict.differences(tables),
        cautions=cautions(adata),
        map=map_data(data, adata, settings),
        flow_key=flow_key(adata, settings["fade_unsupported"]),
        tables=details.details(adata),
        figures={path.stem: path for path in figures.glob("*.png")},
        sections=[read_section(path) for path in sections],
        methods=methods(adata, environment),
        libraries=[bokeh_script(name) for name in ("bokeh", "bokeh-api")],
    )


def read_section(path: Path) -> dict[str, Any]:
    section = json.loads(path.read_text(encoding="utf-8"))
    # Labels such as "NA" and "01" must stay as they are written.
    rows = pd.read_csv(path.parent / section["table"], sep="\t", dtype=str, na_filter=False)
    # Of a table with a ranking for each cluster, the top of each says more than all of the first.
    first = rows["rank"].astype(int).sort_values(kind="stable") if "rank" in rows else rows
    shown = details.as_given(rows.loc[first.index[:SECTION_ROWS]].sort_index())
    return section | {"figure": path.parent / section["figure"], "rows": len(rows), "shown": shown}


def inline_png(path: Path) -> str:
    return "data:image/png;base64," + b64encode(path.read_bytes()).decode()


def bokeh_script(name: str) -> str:
    """One of Bokeh's bundles, found without the second that importing Bokeh takes."""
    path = distribution("bokeh").locate_file(f"bokeh/server/static/js/{name}.min.js")
    return re.sub(r"<(?=/script|!--)", r"\\x3C", Path(str(path)).read_text(encoding="utf-8"))
