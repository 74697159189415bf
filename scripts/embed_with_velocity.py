"""Lay the cells out with the help of their velocities."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.steps.embed_with_velocity import embed_with_velocity
from flowmap_core.store import Steps, write_step


def main(steps: list[Path], settings: Settings, out: Output) -> None:
    with write_step(out, "embed", settings) as step:
        embed_with_velocity(Steps(*steps), step, settings)


if __name__ == "__main__":
    run(main)
