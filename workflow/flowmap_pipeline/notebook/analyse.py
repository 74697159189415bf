"""The whole analysis, in memory."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from multiprocessing import current_process
from typing import Any, Literal

from anndata import AnnData
from threadpoolctl import threadpool_limits

from flowmap_core.result import Key
from flowmap_pipeline.notebook.aside import Aside
from flowmap_pipeline.notebook.options import Given, chosen_settings
from flowmap_pipeline.runner.progress import Progress
from flowmap_pipeline.runner.resources import MOST_THREADS
from flowmap_pipeline.runner.stages import in_memory
from flowmap_pipeline.settings.model import as_list
from flowmap_pipeline.stages import ANALYSIS, ROBUSTNESS, STAGES, TARGETS, in_use
from flowmap_pipeline.stages.assemble import as_anndata
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.stage import Stage
from flowmap_pipeline.store.writing import plain

FEWEST_ASIDE = 1000  # cells; fewer are laid out before another process could start
Target = Literal["all", "geometry", "robustness"]


def analyse(
    adata: AnnData,
    settings: Given = None,
    *,
    target: Target | Sequence[Target] = "all",
    suspension: Literal["cell", "nucleus"] | None = None,
    progress: bool = True,
    **sections: Any,
) -> AnnData:
    """Run the pipeline on `adata`, which is left as it is, and return an AnnData like flowmap.h5ad.

    Parameters
    ----------
    adata
        Cells with `spliced` and `unspliced` layers. Its columns `sample`, `condition` and `donor`
        make it a cohort, and the `input` settings can name others.
    settings, **sections
        A dictionary or a YAML file, and single sections over it: ``transitions={"tau": 0.2}``.
    target
        With "geometry", "robustness" or a list of both, those optional analyses are run too, and
        their tables join the others.
    """
    if not isinstance(adata, AnnData):
        raise TypeError(f"analyse takes an AnnData, not a {type(adata).__name__}. Read it first.")
    targets = set(as_list(target))
    if not targets <= {"all", *TARGETS}:
        raise ValueError(f'target must be "all", "geometry" or "robustness", not {target!r}')
    if suspension not in ("cell", "nucleus", None):
        raise ValueError(f'suspension must be "cell" or "nucleus", not {suspension!r}')
    chosen = chosen_settings(settings, sections)
    optional = [stage for name in TARGETS if name in targets for stage in TARGETS[name]]
    first, *stages = in_use(ANALYSIS + optional, chosen)
    blocks = {"fit_dynamics": chosen.velocity.jobs}
    jobs = [(stage, block) for stage in stages for block in range(blocks.get(stage.name, 1))]
    threads = min(available_cores(), MOST_THREADS)
    run = partial(in_memory, rows=[{"sample": ""}], threads=threads)
    parts: list[Any] = []
    with Progress(len(jobs) + 1, shown=progress) as display, ExitStack() as cleanup:
        # UMAP holds the interpreter, so only another process can run it beside the velocities.
        beside = STAGES["embed"] in stages and threads > 1 and not chosen.input.embedding
        beside &= len(adata) > FEWEST_ASIDE and not current_process().daemon  # which can start none
        aside = cleanup.enter_context(Aside()) if beside else None
        display.start(first.name)
        counts = [function_of(first)("", adata, suspension=suspension, settings=chosen.input)]
        for stage, block in jobs:
            display.finish()
            display.start(stage.name)
            offered = {"block": block, "chosen": chosen, "counts": counts, "run": run}
            if aside and stage.name == "embed":
                parts.append(aside.result())
            else:
                fewer = threads - 1 if aside and aside.is_busy else None
                offered["threads"] = fewer or threads
                with threadpool_limits(fewer):
                    parts.append(run(function_of(stage), parts or counts, chosen, **offered))
            if aside and stage.name == "preprocess":
                aside.start(parts[0], chosen)
            if ROBUSTNESS not in stages:
                counts.clear()  # no other stage but the first reads them
        display.finish()
    result = as_anndata(Steps(*parts), threads)
    Key.PARAMETERS.of(result).update(plain(chosen.select("figures")))  # for write_report
    return result


def function_of(stage: Stage) -> Callable[..., Any]:
    """Imported on first use, so that nothing is loaded for a stage that is not run."""
    module = import_module(
        f"flowmap_pipeline.stages.{stage.name.replace('geometry_', 'geometry.')}"
    )
    if hasattr(module, "__path__"):
        module = import_module(f"{module.__name__}.stage")
    return getattr(module, stage.name)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
