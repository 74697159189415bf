"""Run one geometry analysis: write its tables, its figure and its section of the report."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.steps.geometry.analyses import ANALYSES, publish
from flowmap_core.steps.geometry.cohort import Cohort
from flowmap_core.store import Steps, write_step


def main(
    analysis: str,
    steps: list[Path],
    settings: Settings,
    out: Output,
    tables: list[Output],
    figures: list[Output],
    section: Output,
) -> None:
    with write_step(out, f"geometry_{analysis}", settings, tables) as step:
        cohort = Cohort(Steps(*steps))
        result = ANALYSES[analysis](cohort, step, settings)
    publish(analysis, cohort, result, figures, section, settings["figures"]["dpi"])


if __name__ == "__main__":
    run(main)
