"""The projection step: the per-cell formula, and the regularised field that the figures show."""

from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.maths.arrays import unit
from flowmap_core.maths.field import estimate_field
from flowmap_core.maths.groups import conditions, per_gene
from flowmap_core.maths.projection import project
from flowmap_core.result import Key, Table
from flowmap_pipeline.stages.fit_spline import read_spline
from flowmap_pipeline.stages.refit_velocities.reading import (
    flow_calibration,
    flow_hops,
    flow_velocities,
)
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step


def project_velocities(data: Steps, step: Step, *, seed: int, threads: int = 1) -> None:
    spline, Z, graph = read_spline(data), data[Key.EMBEDDING], data[Key.GRAPH]
    per_cell = project(spline, Z, data.layer(Key.VELOCITY, threads=threads), threads)
    step[Key.CELL_ARROWS] = per_cell.velocities
    step[Key.CONDITION_NUMBER] = per_cell.condition
    step[Key.TANGENT_SHARE] = per_cell.tangent_share

    V = flow_velocities(data)
    calibration = flow_calibration(data, V, seed, threads)
    hops = step[Key.HOPS] = flow_hops(data)
    field = estimate_field(spline, Z, V, graph, calibration=calibration, hops=hops, threads=threads)
    step[Key.ARROWS] = field.velocities
    step[Key.PROJECTED_BASES] = np.array(["umap"], object)  # or scVelo's plots would project anew
    step[Key.SPEED] = np.linalg.norm(field.velocities, axis=1)
    step[Key.UNCERTAINTY] = field.uncertainty
    step[Key.RATE] = per_gene(data.var, calibration.rates)
    lineage = data.get(Table.LINEAGE)  # a file from before release 0.3.0 has none
    if lineage is not None:
        stated = lineage[lineage["supported"]]
        step[Key.AGAINST_LINEAGE] = against_lineage(Z, field.velocities, graph, data.obs, stated)


def against_lineage(
    Z: np.ndarray, U: np.ndarray, graph: Any, obs: pd.DataFrame, stated: pd.DataFrame
) -> np.ndarray:
    """The cells on the border of a stated transition whose arrows point back across it.

    A map can fold or cross lineages, so its arrows need not show what holds in gene space.
    """
    members = obs.groupby([conditions(obs), "clusters"], observed=True).indices
    against = np.zeros(len(Z), bool)
    for row in stated.itertuples():
        source, target = (members[row.condition, name] for name in (row.source, row.target))
        edges = graph[source][:, target].tocoo()
        start, end = source[edges.row], target[edges.col]
        border = np.union1d(start, end)
        against[border] |= U[border] @ unit(Z[end] - Z[start]).mean(0) < 0
    return against
