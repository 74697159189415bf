"""The threads, memory and time that jobs ask for."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

MOST_THREADS = 8
LARGE_MB, HUGE_MB = 300, 1000  # of a preprocessed cohort: some 50,000 and 150,000 cells
THREADS_VARIABLE = "FLOWMAP_THREADS"


@dataclass(frozen=True)
class Scaled:
    """A request that grows with the size of the job's input, and again with each retry."""

    base: float
    per_mb: float

    def request(self, input_mb: float, attempt: int) -> float:
        return (self.base + self.per_mb * input_mb) * attempt

    def __call__(self, wildcards: object, input: Iterable[str], attempt: int) -> int:
        # A group of jobs is submitted before the files that pass between its members exist.
        sizes = [path.stat().st_size for path in map(Path, input) if path.exists()]
        return int(self.request(sum(sizes) / 2**20, attempt))


@dataclass(frozen=True)
class Shared:
    """Half of the threads, so that a cohort's figures are drawn beside its other results.

    In a cohort of `limit` MB or more, the job outlasts those beside it, and so takes all.
    """

    threads: int
    limit: float

    def __call__(self, wildcards: object, input: Sequence[str]) -> int:
        cells = Path(input[0])
        shared = cells.exists() and cells.stat().st_size / 2**20 < self.limit
        return max(self.threads // 2, 1) if shared else self.threads


def most_threads(cores: int | None, *, on_node: bool) -> int:
    """The threads of the widest job.

    A cluster job reads the workflow again, and would count the cores of whichever node it is on.
    It inherits the submitter's count instead, because the results depend on it.
    """
    if not (on_node and THREADS_VARIABLE in os.environ):
        os.environ[THREADS_VARIABLE] = str(min(cores or MOST_THREADS, MOST_THREADS))
    return int(os.environ[THREADS_VARIABLE])
