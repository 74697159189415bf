"""Refit the flow to the lag in the counts, and say which cluster leads to which."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.steps.refit import refit_velocities
from flowmap_core.store import Steps, write_step


def main(steps: list[Path], settings: Settings, out: Output, tables: list[Output]) -> None:
    with write_step(out, "refit_velocities", settings, tables) as step:
        refit_velocities(Steps(*steps), step, settings)


if __name__ == "__main__":
    run(main)
