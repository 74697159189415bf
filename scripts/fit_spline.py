"""Fit the spline from the embedding to expression."""

from pathlib import Path

from flowmap_pipeline.runner.job import Json, Output, run
from flowmap_pipeline.runner.stages import on_files
from flowmap_pipeline.stages.fit_spline import fit_spline


def main(steps: list[Path], settings: Json, out: Output, threads: int = 1) -> None:
    on_files(fit_spline, steps, settings, out, threads=threads)


if __name__ == "__main__":
    run(main)
