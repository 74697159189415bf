"""Rank each cell's neighbours by how well they line up with its velocity."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.steps.transitions import score_spaces
from flowmap_core.store import Steps, write_step


def main(
    steps: list[Path], settings: Settings, out: Output, tables: list[Output], threads: int = 1
) -> None:
    with write_step(out, "score_transitions", settings, tables) as step:
        score_spaces(Steps(*steps), step, settings, threads)


if __name__ == "__main__":
    run(main)
