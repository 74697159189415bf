"""The comparison step, from top to bottom. It reads no embedding, so no UMAP can change it."""

import numpy as np
import pandas as pd

from flowmap_core.maths import replicates
from flowmap_core.maths.groups import conditions
from flowmap_core.result import SIGNIFICANT, Table
from flowmap_pipeline.settings.model import Comparison
from flowmap_pipeline.stages.compare_conditions import tables
from flowmap_pipeline.stages.compare_conditions.composition import (
    cluster_shares,
    compare_composition,
)
from flowmap_pipeline.stages.compare_conditions.contrast import (
    FEWEST_CELLS,
    compare_flows,
    compare_genes,
    measure,
    replicate_flows,
)
from flowmap_pipeline.stages.compare_conditions.design import Design
from flowmap_pipeline.stages.compare_conditions.survey import Survey, survey
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

MOST_GENE_ROWS = 2_000_000
STALL = 0.5  # of the other condition's flow, in a cluster whose own flow is not supported


def compare_conditions(data: Steps, step: Step, *, comparison: Comparison) -> None:
    obs = data.obs
    design = Design(obs, comparison)
    step[Table.CLUSTER_SHARES] = cluster_shares(obs)
    cohort = survey(data) if obs["sample"].nunique() > 1 else None
    step[Table.SAMPLE_AGREEMENT] = agreement_table(obs, cohort)
    parts: dict[Table, list[pd.DataFrame]] = {table: [] for table in tables.COLUMNS}
    for pair, clusters in measure(data, cohort, design) if cohort else ():
        assert cohort
        genes, most = compare_genes(clusters, data.var.index), MOST_GENE_ROWS // len(design.pairs)
        if len(genes) > most:
            kept = f"Of each contrast's gene tests, the {most:,} most significant were listed."
            step.shortcut("gene_comparison", kept)
        found = {
            Table.CONDITION_COMPARISON: compare_flows(clusters, cohort),
            Table.GENE_COMPARISON: genes[:most],
            Table.REPLICATE_FLOWS: replicate_flows(clusters, cohort, design),
            Table.COMPOSITION_COMPARISON: compare_composition(obs, cohort, design, pair),
        }
        for table, rows in found.items():
            parts[table].append(rows.assign(condition_a=pair[0], condition_b=pair[1]))
    for table, each in parts.items():
        rows = tables.joined(table, each)
        if table == Table.CONDITION_COMPARISON:
            rows["q_value"] = tables.q_values(rows["p_value"])
            rows["stalled"] = stalls(rows, data[Table.CLUSTER_EVIDENCE])
        step[table] = rows


def stalls(rows: pd.DataFrame, evidence: pd.DataFrame) -> pd.Series:
    """The condition, if any, in which each cluster has lost the flow that it has in the other."""
    moving = set(evidence[evidence["supported"]].set_index(["cluster", "condition"]).index)
    found, cosine = pd.Series("", rows.index), np.cos(np.radians(rows["angle"]))
    for own, other in ("ab", "ba"):
        moves, other_moves = (
            np.array([key in moving for key in zip(rows["cluster"], names, strict=True)], bool)
            for names in (rows[f"condition_{own}"], rows[f"condition_{other}"])
        )
        slow = rows[f"speed_{own}"] * cosine < STALL * rows[f"speed_{other}"]
        stalled = (rows["q_value"] < SIGNIFICANT) & slow & other_moves & ~moves
        found = found.mask(stalled, rows[f"condition_{own}"])
    return found


def agreement_table(obs: pd.DataFrame, cohort: Survey | None) -> pd.DataFrame:
    """Each sample against the others of its condition and time."""
    table = pd.DataFrame({"sample": obs["sample"].array, "condition": conditions(obs)})
    table["time"] = obs["time"].array if "time" in obs else ""
    table = table.drop_duplicates("sample").astype(str).set_index("sample")
    table = table.assign(cosine=np.nan, distance=np.nan, odd_one_out=False)
    if cohort:
        wide = cohort.samples[cohort.cells >= FEWEST_CELLS].unstack("cluster")
        for _, rows in wide.groupby([table["condition"], table["time"]]):
            results = replicates.agreement(rows["flow"].to_numpy(), rows["variance"].to_numpy())
            for name, values in zip(["cosine", "distance", "odd_one_out"], results, strict=True):
                table.loc[rows.index, name] = values
    return table.drop(columns="time").reset_index()
