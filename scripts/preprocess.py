"""Filter and normalise a cohort's counts, and build its neighbour graph."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.preprocess.stage import preprocess


def main(
    counts: list[Path],
    rows: list[Json],
    settings: Json,
    out: Output,
    tables: list[Output],
    threads: int = 1,
) -> None:
    on_files(preprocess, counts, settings, out, tables, rows=rows, threads=threads)


if __name__ == "__main__":
    run(main)
