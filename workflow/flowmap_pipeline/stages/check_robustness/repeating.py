"""Running the real stages again for one variant, from the first that it changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.maths.neighbours import nearest
from flowmap_core.result import Key
from flowmap_pipeline.estimators import ESTIMATORS
from flowmap_pipeline.nested import merged
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.stages import COUNTS
from flowmap_pipeline.stages.check_robustness.variants import Variant
from flowmap_pipeline.stages.estimate_velocity.stage import estimate_velocity
from flowmap_pipeline.stages.fit_dynamics import fit_dynamics
from flowmap_pipeline.stages.fit_spline import fit_spline
from flowmap_pipeline.stages.gather_dynamics import gather_dynamics
from flowmap_pipeline.stages.preprocess.stage import preprocess
from flowmap_pipeline.stages.project_velocities import project_velocities
from flowmap_pipeline.stages.refit_velocities.stage import refit_velocities
from flowmap_pipeline.store.nodes import find
from flowmap_pipeline.store.reading import Steps


@dataclass(frozen=True)
class Repeater:
    """The cohort's finished steps, and what is needed to make them again.

    Attributes
    ----------
    counts
        The imported samples.
    run
        Runs a stage's function in memory, as `runner.stages.in_memory` does.
    """

    main: Steps
    settings: Settings
    counts: Sequence[Any]
    run: Callable[..., dict[str, Any]]

    def __call__(self, variant: Variant) -> Steps | None:
        """The variant's steps, on the main run's map and clusters. None if it changes nothing."""
        if variant.moot:
            return None
        settings = Settings.model_validate(merged(self.settings.model_dump(), variant.change))
        if variant.kind == "velocity model":
            cells = self.finished(preprocess)
            # Without any velocities that the user gave, which would be taken for the model's.
            parts = [{**cells, "layers": {key.entry: cells["layers"][key.entry] for key in COUNTS}}]
        else:
            rng = np.random.default_rng(settings.seed)
            counts = [thinned(Steps(part), variant.cells, rng) for part in self.counts]
            parts = [self.run(preprocess, counts, settings)]
            if variant.cells == 1 and self.is_same(Steps(*parts)):
                return None
        parts.append(self.map_and_clusters(Steps(*parts)))
        if variant.kind == "velocity model" and settings.estimator == self.settings.estimator:
            parts += [self.finished(estimate_velocity), self.finished(fit_spline)]
        else:
            parts.append(self.run(estimate_velocity, parts, settings))
            if ESTIMATORS[settings.estimator].needs_dynamics:
                blocks = range(settings.velocity.jobs)
                fits = [self.run(fit_dynamics, parts, settings, block=block) for block in blocks]
                parts.append(self.run(gather_dynamics, parts + fits, settings))
            parts.append(self.run(fit_spline, parts, settings))
        for function in (refit_velocities, project_velocities):
            parts.append(self.run(function, parts, settings))
        return Steps(*parts)

    def finished(self, function: Callable[..., None]) -> Any:
        record = Key.VERSIONS / function.__name__
        return next(part for part in self.main.parts if list(find([part], record)))

    def is_same(self, other: Steps) -> bool:
        sizes = {data[Key.NEIGHBOUR_SEARCH]["params"]["n_neighbors"] for data in (self.main, other)}
        return len(sizes) == 1 and self.main.var.index.equals(other.var.index)

    def map_and_clusters(self, other: Steps) -> dict[str, Any]:
        """A step that gives each cell its place and label in the main run."""
        rows = self.main.obs.index.get_indexer(other.obs.index)
        if (new := rows < 0).any():  # a cell that the main run dropped takes its nearest one's
            points = other.neighbour_space()
            rows[new] = rows[~new][nearest(points[~new], 1, points[new])[0][:, 0]]
        clusters = self.main.obs["clusters"].array[rows].remove_unused_categories()
        Z = self.main[Key.EMBEDDING][rows]
        return {"obs": {"clusters": clusters}, "obsm": {Key.EMBEDDING.entry: Z}}


def thinned(counts: Steps, share: float, rng: np.random.Generator) -> Any:
    """An import with a random `share` of its cells left, and the rest marked to be dropped."""
    obs: pd.DataFrame = counts.obs
    dropped = np.asarray(obs.get("doublet", False), bool) | (rng.random(len(obs)) >= share)
    return {**counts.parts[0], "obs": obs.assign(doublet=dropped)}
