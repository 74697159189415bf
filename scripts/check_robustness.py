"""Repeat the analysis with other choices: write its tables, figure and section of the report."""

from functools import partial
from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import in_memory, on_files
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.stages.check_robustness.figure import draw
from flowmap_pipeline.stages.check_robustness.stage import check_robustness
from flowmap_pipeline.store.figures import save_section
from flowmap_pipeline.store.reading import Steps


def main(
    steps: list[Path],
    counts: list[Path],
    rows: list[Json],
    settings: Json,
    out: Output,
    tables: list[Output],
    figures: list[Output],
    section: Output,
    threads: int = 1,
) -> None:
    again, chosen = partial(in_memory, rows=rows, threads=threads), Settings(**settings)
    on_files(
        check_robustness, steps, settings, out, tables, chosen=chosen, counts=counts, run=again
    )
    save_section(draw, Steps(*steps, out).annotations(), figures, section, chosen.figures.dpi)


if __name__ == "__main__":
    run(main)
