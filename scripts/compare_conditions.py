"""Compare flow between conditions, and between the replicates of each."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.steps.compare import compare_conditions
from flowmap_core.store import Steps, write_step


def main(steps: list[Path], settings: Settings, out: Output, tables: list[Output]) -> None:
    with write_step(out, "compare_conditions", settings, tables) as step:
        compare_conditions(Steps(*steps), step, settings)


if __name__ == "__main__":
    run(main)
