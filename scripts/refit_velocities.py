"""Refit the flow to the lag in the counts, and say which cluster leads to which."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.refit_velocities.stage import refit_velocities


def main(steps: list[Path], settings: Json, out: Output, tables: list[Output]) -> None:
    on_files(refit_velocities, steps, settings, out, tables)


if __name__ == "__main__":
    run(main)
