"""The optional analyses: their files, and which of them a cohort's result and report take in."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flowmap_pipeline.stages import ROBUSTNESS, TARGETS
from flowmap_pipeline.store.stage import Stage

ASKED_VARIABLE = "FLOWMAP_ASKED"


class Optional:
    """`stages` are the geometry analyses that the settings call for."""

    def __init__(self, stages: Sequence[Stage], *, on_node: bool) -> None:
        self.stages = stages
        self.targets = TARGETS | {"geometry": list(stages)}
        # A cluster job reads the workflow again, without its targets and after the earlier files
        # were removed. So it inherits what was asked for, and what was found.
        self.wanted = set(json.loads(os.environ.get(ASKED_VARIABLE, "[]")) if on_node else [])
        self.want([])

    def want(self, names: list[str]) -> None:
        self.wanted.update(names)
        os.environ[ASKED_VARIABLE] = json.dumps(sorted(self.wanted))

    def ask(self, target: str, cohort: Path) -> list[Path]:
        """A file of each of a target's analyses. From then on the result and report want them."""
        self.want([target])
        return [files(stage, cohort)["section"] for stage in self.targets[target]]

    def reported(self, cohort: Path) -> list[dict[str, Any]]:
        """The files of each analysis that has been asked for, or was run before."""
        found = []
        for target, stages in self.targets.items():
            for stage in stages:
                name, own = f"{cohort.name}/{stage.name}", files(stage, cohort)
                if own["section"].exists():
                    self.want([name])
                if {target, name} & self.wanted:
                    found.append(own)
        return found


def files(stage: Stage, cohort: Path) -> dict[str, Any]:
    name, target = stage.tables[0], "robustness" if stage is ROBUSTNESS else "geometry"
    folder, tables = cohort / target, cohort / ("tables" if stage is ROBUSTNESS else target)
    return {
        "step": cohort / f"steps/{target}/{name}.h5",
        "tables": [tables / f"{table}.tsv" for table in stage.tables],
        "figures": [folder / f"{name}.{kind}" for kind in ("png", "pdf")],
        "section": folder / f"{name}.json",
    }
