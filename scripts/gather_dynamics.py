"""Join the dynamical model's blocks of genes."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.gather_dynamics import gather_dynamics


def main(steps: list[Path], settings: Json, out: Output) -> None:
    on_files(gather_dynamics, steps, settings, out)


if __name__ == "__main__":
    run(main)
