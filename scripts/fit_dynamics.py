"""Fit scVelo's dynamical model to one block of genes."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.store import Steps, write_step
from flowmap_core.velocity.dynamical import fit_block


def main(steps: list[Path], settings: Settings, out: Output, block: int) -> None:
    with write_step(out, "fit_dynamics", settings) as step:
        fit_block(Steps(*steps), step, block, settings)


if __name__ == "__main__":
    run(main)
