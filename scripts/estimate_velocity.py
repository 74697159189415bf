"""Smooth the counts over neighbours, and fit scVelo's steady-state model."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.estimate_velocity.stage import estimate_velocity


def main(steps: list[Path], settings: Json, out: Output, threads: int = 1) -> None:
    on_files(estimate_velocity, steps, settings, out, threads=threads)


if __name__ == "__main__":
    run(main)
