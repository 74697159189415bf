"""The genes whose counts show the lag behind the supported flow."""

from itertools import zip_longest

import numpy as np
import pandas as pd

from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.groups import per_gene
from flowmap_core.result import Key, Table
from flowmap_pipeline.stages.refit_velocities.evidence import Measures
from flowmap_pipeline.store.writing import Step

LISTED_GENES, BORDER_GENES, TOP_GENES = 10, 3, 6


def name_drivers(
    step: Step,
    var: pd.DataFrame,
    clusters: pd.DataFrame,
    transitions: pd.DataFrame,
    measures: Measures,
) -> None:
    """Rank the genes of each supported cluster and transition, and choose some to be shown."""
    genes, moving = var[var[Key.VELOCITY_GENES.entry]], clusters["supported"].to_numpy()
    push = measures.push_within.clip(0) * moving[:, None]
    shares = ratio(push, push.sum(1, keepdims=True))
    step[Table.DRIVER_GENES], step[Table.DRIVER_SUMMARY] = driver_tables(
        clusters, genes, shares, measures.change
    )
    # Without any supported flow, the genes that come nearest to a lag are the ones to look at.
    total = (push if moving.any() else measures.push_within.clip(0)).sum(0)
    step[Key.FLOW_SHARE] = per_gene(var, ratio(total, total.sum()))

    stated = transitions[transitions["supported"]].sort_values("statistic", ascending=False)
    leaders = {border: leading(measures.push_across[border]) for border in stated.index}
    names = {border: ", ".join(genes.index[top[:BORDER_GENES]]) for border, top in leaders.items()}
    step[Table.LINEAGE] = transitions.assign(genes=[names.get(b, "") for b in transitions.index])

    featured: dict[int, None] = {}
    for turn in zip_longest(*leaders.values()):  # every transition's best, then every second best
        featured |= dict.fromkeys(gene for gene in turn if gene is not None)
    featured |= dict.fromkeys(np.argsort(-total, kind="stable")[:TOP_GENES])
    rank = np.full(len(genes), np.nan)
    rank[list(featured)[:TOP_GENES]] = np.arange(TOP_GENES) + 1
    step[Key.PORTRAIT] = per_gene(var, rank)


def leading(push: np.ndarray) -> np.ndarray:
    top = np.argsort(-push, kind="stable")[:TOP_GENES]
    return top[push[top] > 0]


def driver_tables(
    groups: pd.DataFrame, genes: pd.DataFrame, shares: np.ndarray, changes: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each group's leading genes, from their (groups, genes) `shares` of its lag."""
    cycling = genes[Key.CELL_CYCLE.entry].to_numpy()
    top = np.argsort(-shares, axis=1, kind="stable")[:, :LISTED_GENES]
    group, rank = np.indices(top.shape).reshape(2, -1)
    gene = top.ravel()
    leaders = groups.loc[group, ["cluster", "condition"]].assign(
        rank=rank + 1,
        gene=genes.index[gene],
        share=shares[group, gene],
        change=np.where(changes[group, gene] > 0, "rising", "falling"),
        cell_cycle=cycling[gene],
    )
    summary = groups[["cluster", "condition", "cells"]].assign(
        top_ten_share=np.take_along_axis(shares, top, 1).sum(1), cell_cycle_share=shares @ cycling
    )
    summary.loc[~groups["supported"], ["top_ten_share", "cell_cycle_share"]] = np.nan
    return leaders[leaders["share"] > 0], summary
