"""Running the embedding in a second process, while `analyse` goes on with the velocities."""

from concurrent.futures import Future
from importlib import import_module
from typing import Any, Self

from loky import ProcessPoolExecutor

from flowmap_pipeline.runner.stages import in_memory
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.stages import STAGES
from flowmap_pipeline.store.reading import find
from flowmap_pipeline.store.writing import Step

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


class Aside:
    """Unlike Python's own pools, loky's neither forks a notebook nor runs a script again."""

    def __enter__(self) -> Self:
        self.pool = ProcessPoolExecutor(1, env=ONE_THREAD)
        self.pool.submit(prepare)
        self.layout: Future[dict[str, Any]] | None = None
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.shutdown(kill_workers=True)

    @property
    def is_busy(self) -> bool:
        """Until its result is taken, so that no result depends on which process was faster."""
        return self.layout is not None

    def start(self, cells: dict[str, Any], settings: Settings) -> None:
        needed = Step(STAGES["preprocess"])
        for key in STAGES["embed"].reads:
            for value in find([cells], key):
                needed.put(key, value)
        self.layout = self.pool.submit(lay_out, needed.tree, settings)

    def result(self) -> dict[str, Any]:
        layout, self.layout = self.layout, None
        assert layout
        return layout.result()


def prepare() -> None:
    import_module("flowmap_pipeline.stages.embed")


def lay_out(cells: dict[str, Any], settings: Settings) -> dict[str, Any]:
    from flowmap_pipeline.stages.embed import embed

    return in_memory(embed, [cells], settings)
