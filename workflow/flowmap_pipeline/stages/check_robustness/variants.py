"""The other choices that a reviewer would ask about."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from flowmap_core.result import Key
from flowmap_pipeline.inputs.gene_lists import FEWEST_GENES
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.store.reading import Steps

KEPT_CELLS = 0.8
FEWEST_NEIGHBOURS, MOST_NEIGHBOURS, MOST_GENES = 5, 200, 10_000


@dataclass(frozen=True)
class Variant:
    """One repeat: its column's `name`, its `change` to the settings, and its share of the cells.

    It is `moot` if it is known beforehand to change nothing.
    """

    name: str
    kind: str
    label: str
    change: dict[str, Any] = field(default_factory=dict)
    cells: float = 1.0
    moot: bool = False


def variants(settings: Settings, data: Steps) -> Iterator[Variant]:
    # The refit takes only its genes from a steady-state model, so it would hide their differences.
    for model in dict.fromkeys(settings.robustness.models):
        if model != settings.estimator or data[Key.ARROW_SOURCE] == "refitted":
            change = {"velocity": {"mode": model, "refit": False}, "input": {"velocity": None}}
            yield Variant(model, "velocity model", f"scVelo {model}", change)

    used = int(data[Key.NEIGHBOUR_SEARCH]["params"]["n_neighbors"])
    for count in sorted({max(used // 2, FEWEST_NEIGHBOURS), min(2 * used, MOST_NEIGHBOURS)}):
        change = {"graph": {"n_neighbors": count}}
        yield Variant(f"neighbours_{count}", "neighbours", f"{count} neighbours", change)

    used = len(data.var)
    for count in sorted({max(used // 2, FEWEST_GENES), min(2 * used, MOST_GENES)}):
        change = {"genes": {"n_variable": count}}
        moot = count > used and used < data[Key.VARIABLE_GENES]  # no more pass the filter
        yield Variant(f"genes_{count}", "genes", f"up to {count:,} genes", change, moot=moot)
    word = "with" if settings.genes.exclude_cell_cycle else "without"
    change = {"genes": {"exclude_cell_cycle": word == "without"}}
    moot = word == "without" and not data[Key.CELL_CYCLE].any()
    yield Variant(f"{word}_cell_cycle", "genes", f"{word} cell-cycle genes", change, moot=moot)

    # On most cohorts a seed alone moves nothing but the UMAP, so each one also draws the cells.
    for number in range(1, settings.robustness.seeds + 1):
        seed = (settings.seed + number) % 10**9
        label = f"seed {seed}, {KEPT_CELLS:.0%} of cells"
        yield Variant(f"seed_{seed}", "seed", label, {"seed": seed}, KEPT_CELLS)
