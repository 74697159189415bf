"""Fit scVelo's dynamical model to one block of genes."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.fit_dynamics import fit_dynamics


def main(steps: list[Path], settings: Json, out: Output, block: int) -> None:
    on_files(fit_dynamics, steps, settings, out, block=block)


if __name__ == "__main__":
    run(main)
