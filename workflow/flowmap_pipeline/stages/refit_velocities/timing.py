"""Checking the direction of each border against the times at which the cells were collected."""

import numpy as np
import pandas as pd

from flowmap_core.maths.groups import conditions
from flowmap_pipeline.inputs.times import parse_times

LEAST_ORDER = 0.05  # beyond a half; a tissue that renews itself has the same clusters on every day


def cell_times(obs: pd.DataFrame) -> np.ndarray:
    """Each cell's time as a number, or NaN if it has none."""
    time = obs["time"].astype("category").cat.remove_unused_categories().cat
    known = parse_times(name for name in time.categories if name != "")
    return np.array([*(known.get(str(name), np.nan) for name in time.categories), np.nan])[
        time.codes
    ]


def against_time(lineage: pd.DataFrame, obs: pd.DataFrame) -> pd.DataFrame:
    """Add `time_order`, the chance that a target cell was collected later than a source cell.

    `time_agrees` is left empty where the times do not put the two clusters in an order.
    """
    keys = {"condition": conditions(obs), "cluster": obs["clusters"].array, "time": cell_times(obs)}
    counts = pd.DataFrame(keys).groupby(list(keys), observed=False).size().unstack(fill_value=0)
    pooled = counts.groupby("cluster", observed=False).sum()
    order, margin = np.full((2, len(lineage)), np.nan)
    for number, row in enumerate(lineage.itertuples()):
        own = counts.loc[row.condition]
        own = own if np.count_nonzero(own.sum()) > 1 else pooled  # a condition may be one day
        source, target = own.loc[row.source].to_numpy(), own.loc[row.target].to_numpy()
        if (n := source.sum()) and (m := target.sum()):
            order[number] = target @ (source.cumsum() - source / 2) / n / m
            margin[number] = max(LEAST_ORDER, 2 * np.sqrt((n + m + 1) / (12 * n * m)))
    agrees = pd.arrays.BooleanArray(order > 0.5, ~(np.abs(order - 0.5) > margin))
    return lineage.assign(time_order=order, time_agrees=agrees)
