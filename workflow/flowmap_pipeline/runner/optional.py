"""The optional analyses: their files, and which of them a cohort's report takes in."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flowmap_pipeline.store.stage import Stage

ASKED_VARIABLE = "FLOWMAP_ASKED"


class Optional:
    def __init__(self, stages: Sequence[Stage], *, on_node: bool) -> None:
        self.stages = stages
        # A cluster job reads the workflow again without its targets, so it inherits the request.
        self.asked = on_node and ASKED_VARIABLE in os.environ
        if not on_node:
            os.environ.pop(ASKED_VARIABLE, None)

    def ask(self) -> Sequence[Stage]:
        """All the analyses, for the rule that wants them. From then on the report does too."""
        self.asked, os.environ[ASKED_VARIABLE] = True, "geometry"
        return self.stages

    def reported(self, cohort: Path) -> list[dict[str, Any]]:
        """The files of each analysis that has been asked for, or was run before."""
        every = [files(stage, cohort) for stage in self.stages]
        return [found for found in every if self.asked or found["section"].exists()]


def files(stage: Stage, cohort: Path) -> dict[str, Any]:
    name, folder = stage.tables[0], cohort / "geometry"
    return {
        "step": cohort / f"steps/geometry/{name}.h5",
        "tables": [folder / f"{table}.tsv" for table in stage.tables],
        "figures": [folder / f"{name}.{kind}" for kind in ("png", "pdf")],
        "section": folder / f"{name}.json",
    }
