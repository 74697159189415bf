"""The projection step: the per-cell formula, the regularised field, and the genes behind it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.keys import cell_groups, diagnostic, per_gene
from flowmap_core.maths.arrays import capped_sample, ratio
from flowmap_core.maths.field import calibrate, estimate_field, gene_contributions
from flowmap_core.maths.projection import project
from flowmap_core.steps.spline import read_spline
from flowmap_core.store import Steps, StepWriter

LISTED_GENES = 10
DRIVER_CELLS = 1000  # for each cluster


def project_into_embedding(data: Steps, step: StepWriter, settings: Mapping[str, Any]) -> None:
    spline, Z, V = read_spline(data), data["obsm/X_umap"], data.layer("velocity")
    per_cell = project(spline, Z, V)
    step["obsm/velocity_umap_lstsq"] = per_cell.velocities
    step.obs[diagnostic("condition_number")] = per_cell.condition
    step.obs[diagnostic("tangent_share")] = per_cell.tangent_share

    some = capped_sample(len(Z), 50_000, settings["seed"])
    calibration = calibrate(data.layer("Ms", cells=some), V[some])
    field = estimate_field(spline, Z, V, data["obsp/connectivities"], calibration=calibration)
    step["obsm/velocity_umap"] = field.velocities
    step.uns["velocity_params"] = {"embeddings": ["umap"]}  # or scVelo's plots would project anew
    step.obs[diagnostic("speed")] = np.linalg.norm(field.velocities, axis=1)
    step.obs[diagnostic("uncertainty")] = field.uncertainty
    step.var[diagnostic("rate")] = per_gene(data.var, calibration.rates)
    step.var[diagnostic("weight")] = per_gene(data.var, calibration.weights)

    group, groups = cell_groups(data.obs)
    terms = []
    for number in groups.index:
        cells = np.flatnonzero(group == number)
        cells = cells[capped_sample(len(cells), DRIVER_CELLS, settings["seed"])]
        arrays = Z[cells], V[cells], field.velocities[cells]
        terms.append(gene_contributions(spline, *arrays, calibration))
    contributions, changes = np.stack(terms, axis=1)
    shares = ratio(contributions.clip(0), contributions.clip(0).sum(1, keepdims=True))
    step.var[diagnostic("flow_share")] = per_gene(data.var, contributions_to_cohort(contributions))
    step.tables |= driver_tables(groups, data.var[data.var["velocity_genes"]], shares, changes)


def contributions_to_cohort(contributions: np.ndarray) -> np.ndarray:
    total = contributions.sum(0).clip(0)
    return ratio(total, total.sum())


def driver_tables(
    groups: pd.DataFrame, genes: pd.DataFrame, shares: np.ndarray, changes: np.ndarray
) -> dict[str, pd.DataFrame]:
    """Each group's leading genes, from its (groups, genes) shares of the push along the flow."""
    cycling = genes[diagnostic("cell_cycle")].to_numpy()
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
    summary = groups.assign(
        top_ten_share=np.take_along_axis(shares, top, 1).sum(1), cell_cycle_share=shares @ cycling
    )
    return {"driver_genes": leaders, "driver_summary": summary}
