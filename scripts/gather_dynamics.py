"""Join the dynamical model's blocks of genes."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.store import Steps, write_step
from flowmap_core.velocity.dynamical import gather_blocks


def main(steps: list[Path], fits: list[Path], settings: Settings, out: Output) -> None:
    with write_step(out, "gather_dynamics", settings) as step:
        gather_blocks(Steps(*steps), [Steps(fit) for fit in fits], step, settings["velocity"])


if __name__ == "__main__":
    run(main)
