"""The optional geometry analyses as the workflow sees them: what each reads and writes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Analysis:
    """`reads` names other analyses, and `tables` are those besides the one that has its name."""

    name: str
    reads: Sequence[str] = ()
    settings: Sequence[str] = ()
    tables: Sequence[str] = ()
    reads_transitions: bool = False

    def outputs(self, cohort: Path) -> dict[str, Any]:
        folder = cohort / "geometry"
        return {
            "step": cohort / f"steps/geometry/{self.name}.h5",
            "tables": [folder / f"{name}.tsv" for name in (self.name, *self.tables)],
            "figures": [folder / f"{self.name}.{kind}" for kind in ("png", "pdf")],
            "section": folder / f"{self.name}.json",
        }


USUAL = [
    Analysis("field", [], ["geometry.smoothing"]),
    Analysis("fixed_points", ["field"], ["seed", "geometry.resamples"]),
    Analysis("curvature", ["field"], ["seed"], ["curvature_cells", "steering_genes"]),
    Analysis(
        "paths",
        ["field"],
        ["geometry.paths", "figures.genes"],
        ["path_points", "path_genes"],
        reads_transitions=True,
    ),
    Analysis("gene_gradients", ["field", "paths"], ["seed"]),
    Analysis("pseudotime", ["field"], [], ["pseudotime_cells"]),
    Analysis(
        "fates",
        ["fixed_points", "pseudotime"],
        ["geometry.fates"],
        ["fate_cells"],
        reads_transitions=True,
    ),
]


def analyses(options: Mapping[str, Any]) -> dict[str, Analysis]:
    """The analyses that the ``geometry`` settings offer, each after those that it reads."""
    offered = list(USUAL)
    if options["velocity_embedding"] or options["refine"]:
        offered.append(Analysis("embedding"))
    if options["new_cells"]:
        offered.append(Analysis("placement", [], ["geometry.new_cells"]))
    return {analysis.name: analysis for analysis in offered}


def sections(offered: dict[str, Analysis], cohort: Path, targets: Collection[str]) -> list[Path]:
    """The report sections of the analyses that were run before, or that `targets` lead to."""
    asked = {Path(target).resolve() for target in targets}
    needed = set(offered) if "geometry" in targets else set()
    for name, analysis in reversed(offered.items()):
        step, tables, figures, section = analysis.outputs(cohort).values()
        named = asked & {path.resolve() for path in (step, *tables, *figures, section)}
        if name in needed or named or section.exists():
            needed |= {name, *analysis.reads}
    return [offered[name].outputs(cohort)["section"] for name in offered if name in needed]
