"""Test each cluster's flow against counts redrawn at steady state."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.store import Steps, write_step
from flowmap_core.velocity.evidence import weigh_evidence


def main(
    steps: list[Path], settings: Settings, out: Output, tables: list[Output], threads: int = 1
) -> None:
    with write_step(out, "weigh_evidence", settings, tables) as step:
        weigh_evidence(Steps(*steps), step, settings, threads)


if __name__ == "__main__":
    run(main)
