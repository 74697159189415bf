"""The analyses by name, and the writing of their figures and sections."""

import json
from pathlib import Path

from flowmap_core.plots.files import save
from flowmap_core.steps.geometry import (
    curvature,
    embedding,
    fates,
    field,
    fixed_points,
    gradients,
    paths,
    placement,
    pseudotime,
)
from flowmap_core.steps.geometry.cohort import Cohort, Section

ANALYSES = {
    "field": field.fit_fields,
    "fixed_points": fixed_points.locate_fixed_points,
    "curvature": curvature.measure_curvature,
    "paths": paths.trace_paths,
    "gene_gradients": gradients.measure_gradients,
    "pseudotime": pseudotime.order_cells,
    "fates": fates.score_fates,
    "embedding": embedding.describe_embedding,
    "placement": placement.place_new_cells,
}


def publish(
    name: str, cohort: Cohort, section: Section, figures: list[Path], out: Path, dpi: int
) -> None:
    """Write the figure as PNG and PDF, and the description that the report reads."""
    png, pdf = figures
    save(((stem, section.draw()) for stem in [png.stem]), png.parent, dpi)
    png.with_suffix(".pdf").rename(pdf)
    text = {
        "title": section.title,
        "summary": caution(cohort) + section.summary,
        "how_to_read": section.how_to_read,
        "figure": f"{name}.png",
        "table": f"{name}.tsv",
    }
    out.write_text(json.dumps(text, indent=2), encoding="utf-8")


def caution(cohort: Cohort) -> str:
    if not cohort.table("cluster_evidence")["supported"].any():
        return "No flow is supported in this cohort: do not interpret what follows. "
    return ""
