"""Run one geometry analysis: write its tables, its figure and its section of the report."""

import json
from pathlib import Path

from flowmap_core.result import Key
from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.geometry.analyses import ANALYSES, DRAW
from flowmap_pipeline.store.figures import save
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
    adata, (png, pdf) = Steps(*steps, out).annotations(), figures
    save(lambda: DRAW[analysis](adata), png, pdf, settings["figures"]["dpi"])
    files = {"figure": f"{analysis}.png", "table": f"{analysis}.tsv"}
    section.write_text(json.dumps(Key.SECTIONS.of(adata)[analysis] | files, indent=2), "utf-8")


if __name__ == "__main__":
    run(main)
