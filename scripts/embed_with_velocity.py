"""Lay the cells out with the help of their velocities."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.embed_with_velocity import embed_with_velocity


def main(steps: list[Path], settings: Json, out: Output) -> None:
    on_files(embed_with_velocity, steps, settings, out)


if __name__ == "__main__":
    run(main)
