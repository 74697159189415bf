"""Cells by condition and cluster, and genes by whether they carry a velocity."""

import numpy as np
import pandas as pd

from flowmap_core.result import Key


def conditions(obs: pd.DataFrame) -> pd.Categorical:
    """Each cell's condition. A cohort without conditions has one, named ""."""
    if "condition" in obs:
        return obs["condition"].array
    return pd.Categorical.from_codes(np.zeros(len(obs), np.int8), [""])


def cell_groups(obs: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Each cell's group, and a row for each group: one cluster in one condition."""
    keys = pd.DataFrame({"cluster": obs["clusters"].array, "condition": conditions(obs)})
    groups = keys.groupby(["cluster", "condition"], observed=True)
    table = groups.size().reset_index(name="cells")
    return groups.ngroup().to_numpy(), table.astype({"cluster": str, "condition": str})


def per_gene(var: pd.DataFrame, values: np.ndarray) -> np.ndarray:
    """A var column from a value for each velocity gene. The other genes get NaN."""
    column = np.full(len(var), np.nan)
    column[var[Key.VELOCITY_GENES.entry]] = values
    return column
