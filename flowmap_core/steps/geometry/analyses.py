"""The analyses by name, and the writing of their figures and sections."""

import json
from pathlib import Path

from flowmap_core.steps.figures import save
from flowmap_core.steps.geometry import along_flow, fates, field, paths, placement
from flowmap_core.steps.geometry.cohort import Cohort, Finding

ANALYSES = {
    "field": field.fit_fields,
    "fixed_points": field.locate_fixed_points,
    "curvature": along_flow.measure_curvature,
    "paths": paths.trace_paths,
    "gene_gradients": along_flow.measure_gradients,
    "pseudotime": fates.order_cells,
    "fates": fates.score_fates,
    "embedding": placement.describe_embedding,
    "placement": placement.place_new_cells,
}


def publish(
    name: str, cohort: Cohort, finding: Finding, figures: list[Path], section: Path, dpi: int
) -> None:
    """Write the figure as PNG and PDF, and the description that the report reads."""
    png, pdf = figures
    save(((stem, finding.draw()) for stem in [png.stem]), png.parent, dpi)
    png.with_suffix(".pdf").rename(pdf)
    text = {
        "title": finding.title,
        "summary": caution(cohort) + finding.summary,
        "how_to_read": finding.how_to_read,
        "figure": f"{name}.png",
        "table": f"{name}.tsv",
    }
    section.write_text(json.dumps(text, indent=2), encoding="utf-8")


def caution(cohort: Cohort) -> str:
    evidence = cohort.table("cluster_evidence")
    if not evidence["tested"].any():
        return "The flow was not tested against noise, so nothing here is marked as supported. "
    if not evidence["supported"].any():
        return "No flow is supported in this cohort: do not interpret what follows. "
    return ""
