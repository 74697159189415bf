"""Carry the velocities into the embedding through the spline's Jacobian."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.project_velocities import project_velocities


def main(steps: list[Path], settings: Json, out: Output, threads: int = 1) -> None:
    on_files(project_velocities, steps, settings, out, threads=threads)


if __name__ == "__main__":
    run(main)
