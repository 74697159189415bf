"""Fit the spline from the embedding to expression."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.steps.spline import fit_expression
from flowmap_core.store import Steps, write_step


def main(steps: list[Path], settings: Settings, out: Output) -> None:
    with write_step(out, "fit_spline", settings) as step:
        fit_expression(Steps(*steps), step, settings)


if __name__ == "__main__":
    run(main)
