"""The projection step: the per-cell formula, and the regularised field that the figures show."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.keys import conditions, diagnostic, per_gene
from flowmap_core.maths.arrays import unit
from flowmap_core.maths.field import estimate_field
from flowmap_core.maths.projection import project
from flowmap_core.steps.spline import read_spline
from flowmap_core.steps.velocities import flow_calibration, flow_hops, flow_velocities
from flowmap_core.store import Steps, StepWriter


def project_into_embedding(data: Steps, step: StepWriter, settings: Mapping[str, Any]) -> None:
    spline, Z, graph = read_spline(data), data["obsm/X_umap"], data["obsp/connectivities"]
    per_cell = project(spline, Z, data.layer("velocity"))
    step["obsm/velocity_umap_lstsq"] = per_cell.velocities
    step.obs[diagnostic("condition_number")] = per_cell.condition
    step.obs[diagnostic("tangent_share")] = per_cell.tangent_share

    V = flow_velocities(data)
    calibration = flow_calibration(data, V, settings["seed"])
    hops = step.results["hops"] = flow_hops(data)
    field = estimate_field(spline, Z, V, graph, calibration=calibration, hops=hops)
    step["obsm/velocity_umap"] = field.velocities
    step.uns["velocity_params"] = {"embeddings": ["umap"]}  # or scVelo's plots would project anew
    step.obs[diagnostic("speed")] = np.linalg.norm(field.velocities, axis=1)
    step.obs[diagnostic("uncertainty")] = field.uncertainty
    step.var[diagnostic("rate")] = per_gene(data.var, calibration.rates)
    lineage = data["uns/flowmap/tables/lineage"]
    step.obs[diagnostic("against_lineage")] = against_lineage(
        Z, field.velocities, graph, data.obs, lineage[lineage["supported"]]
    )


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
