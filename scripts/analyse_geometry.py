"""Run one geometry analysis: write its tables, its figure and its section of the report."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.geometry.analyses import ANALYSES, DRAW
from flowmap_pipeline.store.figures import save_section
from flowmap_pipeline.store.reading import Steps


def main(
    analysis: str,
    steps: list[Path],
    settings: Json,
    out: Output,
    tables: list[Output],
    figures: list[Output],
    section: Output,
) -> None:
    on_files(ANALYSES[analysis], steps, settings, out, tables)
    adata = Steps(*steps, out).annotations()
    save_section(DRAW[analysis], adata, figures, section, settings["figures"]["dpi"])


if __name__ == "__main__":
    run(main)
