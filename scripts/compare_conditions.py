"""Compare flow between conditions, and between the replicates of each."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.compare_conditions.stage import compare_conditions


def main(steps: list[Path], settings: Json, out: Output, tables: list[Output]) -> None:
    on_files(compare_conditions, steps, settings, out, tables)


if __name__ == "__main__":
    run(main)
