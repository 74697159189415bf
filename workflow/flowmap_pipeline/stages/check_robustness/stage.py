"""The robustness step: where each transition held, and how far the arrows turned."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.maths.arrays import unit
from flowmap_core.maths.groups import cell_groups
from flowmap_core.result import Key, Table
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.stages.check_robustness.repeating import Repeater
from flowmap_pipeline.stages.check_robustness.variants import Variant, variants
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step
from flowmap_pipeline.words import counted, itemised

PAIR = ["condition", "source", "target"]

logger = logging.getLogger(__name__)


def check_robustness(
    data: Steps,
    step: Step,
    *,
    chosen: Settings,
    counts: Sequence[Any],
    run: Callable[..., dict[str, Any]],
) -> None:
    repeat = Repeater(data, chosen, counts, run)
    lineages, turns, skipped = {}, [], []
    for variant in variants(chosen, data):
        logger.info("Repeating the analysis: %s", variant.label)
        try:
            with without_warnings():
                found = repeat(variant)
            if found is None:
                skipped.append(f"The repeat “{variant.label}” would change nothing here.")
                continue
        except InputError as error:  # such as too few genes, which is no fault of the main run
            skipped.append(f"The repeat “{variant.label}” could not be run. {error}")
            logger.warning(skipped[-1])
            continue
        lineages[variant.name] = found[Table.LINEAGE]
        turns.append(arrow_table(data, found, variant))
        del found  # before the next one's layers are made
    if not turns:
        raise InputError(" ".join(["The analysis could not be repeated in any way.", *skipped]))
    table = step[Table.ROBUSTNESS] = transition_table(data[Table.LINEAGE], lineages)
    arrows = step[Table.ROBUSTNESS_ARROWS] = pd.concat(turns, ignore_index=True)
    step[Key.SECTIONS / Table.ROBUSTNESS.entry] = {
        "title": "Robustness",
        "summary": " ".join([*findings(table, arrows), *skipped]),
        "how_to_read": "The analysis was repeated with one choice changed at a time, on the same "
        "clusters and the same map. A transition held if the repeat states it too. The angle is "
        "the median by which a cluster's arrows turned: 0° is no change, 90° is what unrelated "
        "arrows give, and 180° is a reversal. The repeats share the same counts, so a bias in "
        "those would hold in all of them.",
    }


def transition_table(main: pd.DataFrame, lineages: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each transition that any run states, and a column for whether each repeat does."""
    stated = {
        name: list(table.loc[table["supported"], PAIR].itertuples(index=False, name=None))
        for name, table in {"main_run": main, **lineages}.items()
    }
    pairs = list(dict.fromkeys(pair for found in stated.values() for pair in found))
    held = pd.DataFrame({name: [p in found for p in pairs] for name, found in stated.items()})
    held = held.astype(bool)
    backward = [sum((c, b, a) in stated[name] for name in lineages) for c, a, b in pairs]
    table = pd.DataFrame(pairs, columns=PAIR).assign(
        main_run=held.pop("main_run"),
        held=held.sum(axis=1),
        reversed=np.array(backward, int),
        repeats=len(lineages),
    )
    order = ["main_run", "condition", "held"]
    return table.join(held).sort_values(order, ascending=[False, True, False], kind="stable")


def arrow_table(main: Steps, other: Steps, variant: Variant) -> pd.DataFrame:
    """For each cluster in each condition, how far a repeat's arrows are from the main run's."""
    rows = other.obs.index.get_indexer(main.obs.index)
    cosines = np.vecdot(unit(main[Key.ARROWS]), unit(other[Key.ARROWS][rows])).clip(-1, 1)
    angles = pd.Series(np.degrees(np.arccos(cosines))).where(rows >= 0)
    group, table = cell_groups(main.obs)
    table = table.assign(
        supported=main[Key.SUPPORTED].groupby(group).first(),
        median_angle=angles.groupby(group).median(),
        share_reversed=(angles > 90).where(rows >= 0).astype(float).groupby(group).mean(),
    )
    labels = {"variant": variant.name, "kind": variant.kind, "label": variant.label}
    return pd.DataFrame(labels, table.index).join(table)


def findings(table: pd.DataFrame, arrows: pd.DataFrame) -> list[str]:
    repeats, main = arrows["variant"].nunique(), table[table["main_run"]]
    sentences = [f"The analysis was repeated in {counted(repeats, 'way')}."]
    if len(main):
        firm = (main["held"] == repeats).sum()
        sentences.append(f"Of {counted(len(main), 'stated transition')}, {firm} held in all.")
    else:
        sentences.append("The main run states no transition.")
    lists = {
        "These did not always hold": (main[main["held"] < repeats].sort_values("held"), "held"),
        "These were stated the other way round": (main[main["reversed"] > 0], "reversed"),
        "These were stated only in repeats": (table[~table["main_run"]], "held"),
    }
    for opening, (rows, column) in lists.items():
        names = [f"{name(row)}, in {row[column]} of {repeats}" for _, row in rows.iterrows()]
        sentences += [f"{opening}: {itemised(names)}."] * bool(names)
    moving = arrows[arrows["supported"]].dropna(subset="median_angle")
    if len(moving):
        worst = moving.loc[moving["median_angle"].idxmax()]
        sentences.append(
            f"Where flow is supported, the arrows typically turned by "
            f"{moving['median_angle'].median():.0f}°, and at most by {worst['median_angle']:.0f}° "
            f"({', '.join(filter(None, worst[['cluster', 'condition']]))}; {worst['label']})."
        )
    return sentences


def name(row: Any) -> str:
    return f"{row['source']} → {row['target']}" + f" ({row['condition']})" * bool(row["condition"])


@contextmanager
def without_warnings() -> Iterator[None]:
    """The user has had the main run's, and those of a repeat would pass for them."""
    stages = logging.getLogger("flowmap_pipeline.stages")
    level = stages.level
    stages.setLevel(logging.ERROR)
    try:
        yield
    finally:
        stages.setLevel(level)
