"""The tables of the optional analyses, with the columns and headings that a reader needs."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from flowmap_core.result import Key, Table
from flowmap_pipeline.report.details import COUNT, GROUP, SHARE, TEXT, THREE, TWO, Grid, table

MOST_ROWS = 100
FEW_DIGITS = "{:z,.1f}"
SUPPORT = {"supported": ("Supported", TEXT)}
COLUMNS = {
    Table.FIELD: {"speed": ("Speed", FEW_DIGITS), "agreement": ("Agreement with the arrows", TWO)},
    Table.FIXED_POINTS: {
        "kind": ("Kind of point", TEXT),
        "role": ("Effect on cells", TEXT),
        "stability": ("Found again in", SHARE),
    },
    Table.CURVATURE: {
        "along": ("Speeding up", FEW_DIGITS),
        "resolved_steering": ("Steering", FEW_DIGITS),
        "normal": ("Bending of the surface", FEW_DIGITS),
    },
    Table.PATHS: {
        "clusters": ("Route", TEXT),
        "action": ("Cost", FEW_DIGITS),
        "reverse_action": ("Cost of going back", FEW_DIGITS),
        "on_data": ("Among cells", SHARE),
        "doubt": ("Why not supported", TEXT),
        "note": ("Note", TEXT),
    },
    Table.GENE_GRADIENTS: {
        "gene": ("Gene", TEXT),
        "along": ("Change along the flow", "{:+z.3f}"),
        "across": ("Change across it", THREE),
    },
    Table.PSEUDOTIME: {
        "pseudotime": ("Median pseudotime", TWO),
        "explained": ("Flow that follows this order", SHARE),
    },
    Table.FATES: {
        "fate": ("Fate", TEXT),
        "score": ("Score", TWO),
        "half_tau": ("With a stricter walk", TWO),
        "double_tau": ("With a looser walk", TWO),
    },
    Table.EMBEDDING: {
        "neighbours_replaced": ("Neighbours replaced", SHARE),
        "distance_moved": ("Distance moved", TWO),
    },
    Table.PLACEMENT: {"distance": ("Distance from the surface", TWO), "fits": ("Fits", TEXT)},
    Table.ROBUSTNESS: {
        "source": ("From", TEXT),
        "target": ("To", TEXT),
        "main_run": ("Stated in this run", TEXT),
        "held": ("Repeats that state it", COUNT),
        "reversed": ("Repeats that reverse it", COUNT),
        "repeats": ("Repeats in all", COUNT),
    },
}


def sections(adata: AnnData) -> list[dict[str, Any]]:
    """The text and the table of each optional analysis that was run."""
    texts = Key.SECTIONS.get(adata, {})
    return [
        texts[key.entry]
        | {"name": key.entry, "rows": len(key.of(adata)), "shown": grid(key, key.of(adata))}
        for key in Table
        if key.entry in texts
    ]


def grid(key: Table, rows: pd.DataFrame) -> Grid:
    # Of a table with a ranking for each cluster, the top of each says more than all of the first.
    order = np.argsort(np.asarray(rows.get("rank", np.zeros(len(rows)))), kind="stable")
    rows = rows.iloc[np.sort(order[:MOST_ROWS])]
    rows = rows.assign(faded=np.logical_not(rows.get("supported", True)))
    names = {"cell": ("Cell", TEXT), "path": ("Path", TEXT), **GROUP}
    return table(rows, names | SUPPORT | COLUMNS[key])
