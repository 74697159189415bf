"""Calling a stage's function, in the same way on steps in memory and on step files."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.stages import STAGES
from flowmap_pipeline.store.reading import Steps, open_hdf5
from flowmap_pipeline.store.tsv import write_tables
from flowmap_pipeline.store.writing import Step, StepFile

Function = Callable[..., None]


def call(
    function: Function, parts: Sequence[Any], step: Step, settings: Settings, **more: Any
) -> None:
    """Fill `step` from `parts`. `more` offers arguments that are no settings, such as threads."""
    stage = step.stage
    offered = {
        path.rpartition(".")[2]: attrgetter(path)(settings) for path in stage.settings
    } | more
    taken = inspect.signature(function).parameters
    with threadpool_limits(1 if stage.shares_cores else None):
        function(Steps(*parts, stage=stage), step, **{k: offered[k] for k in offered if k in taken})
    step.finish(settings.select(*stage.settings))


def in_memory(
    function: Function, parts: Sequence[Any], settings: Settings, **more: Any
) -> dict[str, Any]:
    step = Step(STAGES[function.__name__])
    call(function, parts, step, settings, **more)
    return step.tree


def on_files(
    function: Function,
    paths: Sequence[Path],
    settings: Mapping[str, Any],
    out: Path,
    tables: Sequence[Path] = (),
    **more: Any,
) -> None:
    """Write the step to `out`, and each of its tables to the file in `tables` that has its name."""
    with open_hdf5(out, "w") as file:
        step = StepFile(STAGES[function.__name__], file)
        call(function, paths, step, Settings.model_validate(settings), **more)
    write_tables(step.tables, tables)
