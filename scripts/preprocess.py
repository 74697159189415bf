"""Filter and normalise a cohort's counts, and build its neighbour graph."""

from pathlib import Path

from flowmap_core.job import Output, Settings, run
from flowmap_core.preprocess.cohort import preprocess
from flowmap_core.preprocess.samples import SampleCounts
from flowmap_core.store import write_step


def main(
    counts: list[Path],
    rows: list[Settings],
    settings: Settings,
    out: Output,
    tables: list[Output],
    threads: int = 1,
) -> None:
    samples = [SampleCounts(path, row) for path, row in zip(counts, rows, strict=True)]
    with write_step(out, "preprocess", settings, tables) as step:
        preprocess(samples, step, settings, threads)


if __name__ == "__main__":
    run(main)
