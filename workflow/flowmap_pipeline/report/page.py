"""Putting the report's parts into one page."""

import re
from base64 import b64encode
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from flowmap_core.plots.flow import flow_key
from flowmap_core.result import Key
from flowmap_pipeline.report import details, verdict
from flowmap_pipeline.report.cautions import cautions
from flowmap_pipeline.report.map_data import map_data
from flowmap_pipeline.report.methods import methods
from flowmap_pipeline.report.sections import sections
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.words import counted, listed

TEMPLATES = Path(__file__).parent / "templates"
FIGURES = ["phase_portraits", "spline_fit", "flow_3d"]  # of the flow
FIGURES += ["flow_difference", "replicate_flows", "volcano", "split_portraits", "cluster_shares"]


def render(data: Steps, cohort: str, images: Mapping[str, bytes], settings: Figures) -> str:
    """The page. `images` has a PNG for each of the `FIGURES` that exists, and for each section."""
    adata = data.annotations()
    found, headline = verdict.headline(adata)
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "inline_png": inline_png}
    return environment.get_template("page.html").render(
        subject=listed(adata.obs["sample"].cat.categories, 3) if cohort == "all" else cohort,
        cells=adata.n_obs,
        genes=int(Key.VELOCITY_GENES.of(adata).sum()),
        dimensions=Key.EMBEDDING.of(adata).shape[1],
        tau=Key.TAU.of(adata),
        verdict=found,
        headline=headline,
        routes=verdict.routes(adata),
        differences=verdict.differences(adata),
        cautions=cautions(adata),
        map=map_data(data, adata, settings),
        flow_key=flow_key(adata, settings.fade_unsupported),
        tables=details.details(adata),
        figures=images,
        sections=sections(adata),
        methods=methods(adata, environment),
        libraries=[bokeh_script(name) for name in ("bokeh", "bokeh-api")],
    )


def inline_png(image: bytes) -> str:
    return "data:image/png;base64," + b64encode(image).decode()


def bokeh_script(name: str) -> str:
    """One of Bokeh's bundles, found without the second that importing Bokeh takes."""
    path = distribution("bokeh").locate_file(f"bokeh/server/static/js/{name}.min.js")
    return re.sub(r"<(?=/script|!--)", r"\\x3C", Path(str(path)).read_text(encoding="utf-8"))
