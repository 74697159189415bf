"""The report's tables, formatted for reading."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from flowmap_core.keys import SPACES, diagnostic

TEXT, COUNT, SHARE, TWO, THREE = "{}", "{:,.0f}", "{:.0%}", "{:z.2f}", "{:z.3f}"
MISSING = "\N{EN DASH}"
LISTED_DRIVERS, LISTED_BORDERS = 6, 40
LABELS = ["cell", "cluster", "clusters", "condition", "fate", "gene", "source", "target"]
GROUP = {"cluster": ("Cluster", TEXT), "condition": ("Condition", TEXT)}


@dataclass(frozen=True)
class Table:
    """Text to show. `bars` gives the length, from 0 to 1, of a bar behind a column's values."""

    text: pd.DataFrame
    numeric: list[str]
    bars: Mapping[str, list[float]]
    faded: list[bool]


def table(rows: pd.DataFrame, columns: Mapping[str, tuple[str, str]], bar: str = "") -> Table:
    """`columns` gives each column's heading and format. Those with nothing in them are left out."""
    text, numeric = {}, []
    for name, (heading, form) in columns.items():
        values = (
            rows[name].map({True: "yes", False: "no"}) if rows[name].dtype == bool else rows[name]
        )
        if (values.notna() & (values != "")).any():
            text[heading] = [MISSING if pd.isna(value) else form.format(value) for value in values]
            numeric += [heading] * (form != TEXT)
    bars = (
        {columns[bar][0]: (rows[bar] / rows[bar].max()).fillna(0).clip(0).tolist()} if bar else {}
    )
    faded = rows["faded"].tolist() if "faded" in rows else [False] * len(rows)
    return Table(pd.DataFrame(text), numeric, bars, faded)


def as_given(rows: pd.DataFrame) -> Table:
    """Any table of text, with its own column names. Decimals are shortened, but never labels."""

    def short(cell: str) -> str:
        return f"{float(cell):.3g}" if re.fullmatch(r"-?\d+\.\d+(e[-+]\d+)?", cell) else cell

    headings = {name: name.replace("_", " ").capitalize() for name in rows}
    measures = rows.drop(columns=LABELS, errors="ignore").map(short)
    numeric = [headings[n] for n in measures if pd.to_numeric(rows[n], errors="coerce").count()]
    return Table(rows.assign(**measures).rename(columns=headings), numeric, {}, [False] * len(rows))


def details(adata: AnnData) -> dict[str, Table]:
    return {**of_inputs(adata), **of_clusters(adata), **of_scores(adata), **of_replicates(adata)}


def of_inputs(adata: AnnData) -> dict[str, Table]:
    tables = adata.uns["flowmap"]["tables"]
    fates = tables["cell_funnel"].groupby("outcome", sort=False)["cells"].sum()
    cells = funnel("Barcodes read", fates.sum(), fates.drop("kept"), "Cells analysed")
    dropped = tables["dropped_genes"]["reason"].value_counts()
    degenerate = np.sum(adata.var.get(diagnostic("degenerate"), 0))
    dropped["counts too few or too tied to fit"] = degenerate
    dropped["no usable velocity"] = (~adata.var["velocity_genes"]).sum() - degenerate
    total = adata.n_vars + len(tables["dropped_genes"])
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
        "samples": table(tables["sample_qc"], columns, "median_counts"),
    }


def funnel(first: str, total: int, losses: pd.Series, last: str) -> Table:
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


def of_clusters(adata: AnnData) -> dict[str, Table]:
    tables = adata.uns["flowmap"]["tables"]
    rows = tables["cluster_evidence"].merge(tables["space_agreement"])
    rows["faded"] = ~rows["supported"]
    evidence = {
        "cells": ("Cells", COUNT),
        "supported": ("Supported", TEXT),
        "effect_size": ("Lag", "{:z.0%}"),
        "statistic": ("Statistic", "{:z.1f}"),
        "agreement": ("Agreement of spaces", TWO),
        "note": ("Why not", TEXT),
    }
    genes = tables["driver_genes"].query(f"rank <= {LISTED_DRIVERS}")
    arrows = genes["change"].map({"rising": "↑", "falling": "↓"})
    genes = genes.assign(genes=genes["gene"] + arrows).groupby(list(GROUP))["genes"].agg(", ".join)
    leaders = tables["driver_summary"].merge(genes.reset_index())
    drivers = {
        "genes": ("Leading genes", TEXT),
        "top_ten_share": ("Top ten", SHARE),
        "cell_cycle_share": ("Cell cycle", SHARE),
    }
    ends = {"source": ("From", TEXT), "target": ("To", TEXT), "condition": ("Condition", TEXT)}
    borders = tables["lineage"].assign(faded=lambda rows: ~rows["supported"])
    widest = borders["links"].rank(method="first", ascending=False) <= LISTED_BORDERS
    crossings = {
        "supported": ("Stated", TEXT),
        "evidence": ("Evidence", TEXT),
        "statistic": ("Statistic", "{:z.1f}"),
        "effect_size": ("Lag", "{:z.0%}"),
        "remark": ("Leading genes, or why not", TEXT),
    }
    borders["remark"] = borders["genes"].where(borders["supported"], borders["reason"])
    expected = tables["expected_transitions"]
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


def of_scores(adata: AnnData) -> dict[str, Table]:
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
        values = adata.obs[[diagnostic(name, space) for space in SPACES]]
        spaces[name] = (values.mean() if (values.dtypes == "bool").all() else values.median()).array
    rules = adata.uns["flowmap"]["tables"]["transition_rules"]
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


def of_replicates(adata: AnnData) -> dict[str, Table]:
    tables = adata.uns["flowmap"]["tables"]
    agreement = {
        "sample": ("Sample", TEXT),
        "condition": ("Condition", TEXT),
        "cosine": ("Cosine", TWO),
        "distance": ("Distance", TWO),
        "odd_one_out": ("Outlier", TEXT),
    }
    rows = tables["condition_comparison"]
    rows = rows.assign(
        replicates=rows["replicates_a"].astype(str) + " + " + rows["replicates_b"].astype(str)
    )
    comparison = {
        "cluster": ("Cluster", TEXT),
        "condition_a": ("A", TEXT),
        "condition_b": ("B", TEXT),
        "effect": ("Effect", THREE),
        "q_value": ("q", "{:.2g}"),
        "replicates": ("Replicates", TEXT),
        "speed_a": ("Flow in A", THREE),
        "speed_b": ("Flow in B", THREE),
        "angle": ("Angle", "{:.0f}°"),
        "note": ("Note", TEXT),
    }
    return {
        "replicates": table(tables["sample_agreement"].dropna(subset="distance"), agreement),
        "comparison": table(rows, comparison, "effect"),
    }
