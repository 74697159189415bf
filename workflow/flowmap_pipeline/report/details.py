"""The report's tables, formatted for reading."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from flowmap_core.result import SIGNIFICANT, SPACES, Key, Table
from flowmap_pipeline.estimators import DEGENERATE

TEXT, COUNT, SHARE, TWO, THREE = "{}", "{:,.0f}", "{:.0%}", "{:z.2f}", "{:z.3f}"
MISSING = "\N{EN DASH}"
LISTED_DRIVERS, LISTED_BORDERS, LISTED_GENES = 6, 40, 15
GROUP = {"cluster": ("Cluster", TEXT), "condition": ("Condition", TEXT)}

CONTRAST = {"cluster": ("Cluster", TEXT), "condition_a": ("A", TEXT), "condition_b": ("B", TEXT)}


@dataclass(frozen=True)
class Grid:
    """Text to show. `bars` gives the length, from 0 to 1, of a bar behind a column's values."""

    text: pd.DataFrame
    numeric: list[str]
    bars: Mapping[str, list[float]]
    faded: list[bool]


def table(rows: pd.DataFrame, columns: Mapping[str, tuple[str, str]], bar: str = "") -> Grid:
    """`columns` gives each column's heading and format. Those with nothing in them are left out."""
    text, numeric = {}, []
    for name, (heading, form) in columns.items():
        if name not in rows:  # in a result of an earlier release, or of a cohort without times
            continue
        values = (
            rows[name].map({True: "yes", False: "no"})
            if rows[name].dtype.kind == "b"
            else rows[name]
        )
        if (values.notna() & (values != "")).any():
            text[heading] = [MISSING if pd.isna(value) else form.format(value) for value in values]
            numeric += [heading] * (form != TEXT)
    bars = (
        {columns[bar][0]: (rows[bar] / rows[bar].max()).fillna(0).clip(0).tolist()} if bar else {}
    )
    faded = rows["faded"].tolist() if "faded" in rows else [False] * len(rows)
    return Grid(pd.DataFrame(text), numeric, bars, faded)


def details(adata: AnnData) -> dict[str, Grid]:
    return {**of_inputs(adata), **of_clusters(adata), **of_scores(adata), **of_replicates(adata)}


def of_inputs(adata: AnnData) -> dict[str, Grid]:
    fates = Table.CELL_FUNNEL.of(adata).groupby("outcome", sort=False)["cells"].sum()
    cells = funnel("Barcodes read", fates.sum(), fates.drop("kept"), "Cells analysed")
    dropped = Table.DROPPED_GENES.of(adata)["reason"].value_counts()
    degenerate = np.sum(Key.DEGENERATE.get(adata, 0))
    dropped[DEGENERATE] = degenerate
    dropped["no usable velocity"] = (~Key.VELOCITY_GENES.of(adata)).sum() - degenerate
    total = adata.n_vars + len(Table.DROPPED_GENES.of(adata))
    columns = {
        "sample": ("Sample", TEXT),
        "condition": ("Condition", TEXT),
        "cells_imported": ("Cells", COUNT),
        "cells_kept": ("Kept", COUNT),
        "median_counts": ("Median counts", COUNT),
        "median_genes": ("Median genes", COUNT),
        "median_mito_share": ("Mitochondrial", "{:.1%}"),
        "unspliced_share": ("Unspliced", SHARE),
        "mixing": ("Mixing", TWO),
    }
    return {
        "cell_funnel": cells,
        "gene_funnel": funnel("Genes read", total, dropped, "Velocity genes"),
        "samples": table(Table.SAMPLE_QC.of(adata), columns, "median_counts"),
    }


def funnel(first: str, total: int, losses: pd.Series, last: str) -> Grid:
    losses = losses[losses > 0]
    left = [total, *(total - losses.cumsum())]
    rows = pd.DataFrame(
        {
            "stage": [first, *(f"less: {reason}" for reason in losses.index), last],
            "lost": [np.nan, *losses, np.nan],
            "left": [*left, left[-1]],
        }
    )
    columns = {"stage": ("Stage", TEXT), "lost": ("Dropped", COUNT), "left": ("Left", COUNT)}
    return table(rows, columns, "left")


def of_clusters(adata: AnnData) -> dict[str, Grid]:
    rows = Table.CLUSTER_EVIDENCE.of(adata).merge(Table.SPACE_AGREEMENT.of(adata))
    rows["faded"] = ~rows["supported"]
    evidence = {
        "cells": ("Cells", COUNT),
        "supported": ("Supported", TEXT),
        "effect_size": ("Lag", "{:z.0%}"),
        "statistic": ("Statistic", "{:z.1f}"),
        "agreement": ("Agreement of spaces", TWO),
        "note": ("Why not", TEXT),
    }
    genes = Table.DRIVER_GENES.of(adata).query(f"rank <= {LISTED_DRIVERS}")
    arrows = genes["change"].map({"rising": "↑", "falling": "↓"})
    genes = genes.assign(genes=genes["gene"] + arrows).groupby(list(GROUP))["genes"].agg(", ".join)
    leaders = Table.DRIVER_SUMMARY.of(adata).merge(genes.reset_index())
    drivers = {
        "genes": ("Leading genes", TEXT),
        "top_ten_share": ("Top ten", SHARE),
        "cell_cycle_share": ("Cell cycle", SHARE),
    }
    ends = {"source": ("From", TEXT), "target": ("To", TEXT), "condition": ("Condition", TEXT)}
    borders = Table.LINEAGE.of(adata).assign(faded=lambda rows: ~rows["supported"])
    widest = borders["links"].rank(method="first", ascending=False) <= LISTED_BORDERS
    crossings = {
        "supported": ("Stated", TEXT),
        "evidence": ("Evidence", TEXT),
        "statistic": ("Statistic", "{:z.1f}"),
        "effect_size": ("Lag", "{:z.0%}"),
        "time_agrees": ("Agrees with time", TEXT),
        "remark": ("Leading genes, or why not", TEXT),
    }
    borders["remark"] = borders["genes"].where(borders["supported"], borders["reason"])
    expected = Table.EXPECTED_TRANSITIONS.of(adata)
    boundary = {
        "space": ("Space", TEXT),
        "cells": ("Border cells", COUNT),
        "boundary_score": ("Boundary score", TWO),
        "note": ("Note", TEXT),
    }
    return {
        "evidence": table(rows, GROUP | evidence, "effect_size"),
        "drivers": table(leaders, GROUP | drivers),
        "lineage": table(borders[widest | (borders["evidence"] != "none")], ends | crossings),
        "expected": table(expected[expected["space"] != "pca"], ends | boundary),
    }


def of_scores(adata: AnnData) -> dict[str, Grid]:
    summaries = {
        "best_cosine": ("Median best cosine", TWO),
        "neighbours": ("Median neighbours", COUNT),
        "entropy": ("Median entropy", TWO),
        "opposed": ("All neighbours opposed", "{:.1%}"),
        "unstable": ("Near-zero velocity", "{:.1%}"),
        "zero_velocity": ("Zero velocity", "{:.1%}"),
        "isolated": ("No neighbour", "{:.1%}"),
    }
    spaces = pd.DataFrame({"space": list(SPACES)})
    for name in summaries:
        values = adata.obs[[space.measure(name).entry for space in SPACES.values()]]
        spaces[name] = (values.mean() if (values.dtypes == "bool").all() else values.median()).array
    rules = Table.TRANSITION_RULES.of(adata)
    columns = {
        "rule": ("Rule", TEXT),
        "tau": ("tau", "{:g}"),
        "top_score": ("Mean top score", TWO),
        "entropy": ("Mean entropy", TWO),
        "score_moved": ("Score moved", SHARE),
    }
    return {
        "spaces": table(spaces, {"space": ("Space", TEXT)} | summaries),
        "rules": table(rules[rules["space"] == "genes"], columns, "score_moved"),
    }


def of_replicates(adata: AnnData) -> dict[str, Grid]:
    agreement = {
        "sample": ("Sample", TEXT),
        "condition": ("Condition", TEXT),
        "cosine": ("Cosine", TWO),
        "distance": ("Distance", TWO),
        "odd_one_out": ("Outlier", TEXT),
    }
    rows = Table.CONDITION_COMPARISON.of(adata)
    rows = rows.assign(
        replicates=rows["replicates_a"].astype(str) + " + " + rows["replicates_b"].astype(str)
    )
    comparison = {
        **CONTRAST,
        "effect": ("Effect", THREE),
        "q_value": ("q", "{:.2g}"),
        "replicates": ("Replicates", TEXT),
        "speed_a": ("Flow in A", THREE),
        "speed_b": ("Flow in B", THREE),
        "angle": ("Angle", "{:.0f}°"),
        "stalled": ("Stalled in", TEXT),
        "overlap": ("Shared states", SHARE),
        "note": ("Note", TEXT),
    }
    genes = Table.GENE_COMPARISON.get(adata, pd.DataFrame({"q_value": []}))
    genes = genes[genes["q_value"] < SIGNIFICANT].nsmallest(LISTED_GENES, "q_value")
    changes = {"effect": ("log2 fold", "{:+.2f}"), "q_value": ("q", "{:.2g}")}
    composition = {
        "share_a": ("Share in A", "{:.1%}"),
        "share_b": ("Share in B", "{:.1%}"),
        "share_q_value": ("q of share", "{:.2g}"),
        "shift": ("Shift", "{:+z.1f}"),
        "shift_q_value": ("q of shift", "{:.2g}"),
    }
    shares = Table.COMPOSITION_COMPARISON.get(adata, pd.DataFrame())
    return {
        "genes": table(genes, {"gene": ("Gene", TEXT)} | CONTRAST | changes),
        "composition": table(shares, CONTRAST | composition),
        "replicates": table(Table.SAMPLE_AGREEMENT.of(adata).dropna(subset="distance"), agreement),
        "comparison": table(rows, comparison, "effect"),
    }
