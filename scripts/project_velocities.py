"""Carry the velocities into the embedding through the spline's Jacobian."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.steps.project import project_into_embedding
from flowmap_core.store import Steps, write_step


def main(steps: list[Path], settings: Settings, out: Output) -> None:
    with write_step(out, "project_velocities", settings) as step:
        project_into_embedding(Steps(*steps), step, settings)


if __name__ == "__main__":
    run(main)
