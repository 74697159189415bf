"""Smooth the counts over neighbours, and fit scVelo's steady-state model."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.store import Steps, write_step
from flowmap_core.velocity.estimate import estimate_velocity


def main(steps: list[Path], settings: Settings, out: Output, threads: int = 1) -> None:
    with write_step(out, "estimate_velocity", settings) as step:
        estimate_velocity(Steps(*steps), step, settings, threads)


if __name__ == "__main__":
    run(main)
