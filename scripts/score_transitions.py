"""Rank each cell's neighbours by how well they line up with its velocity."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.score_transitions import score_transitions


def main(
    steps: list[Path], settings: Json, out: Output, tables: list[Output], threads: int = 1
) -> None:
    on_files(score_transitions, steps, settings, out, tables, threads=threads)


if __name__ == "__main__":
    run(main)
