"""The columns of the comparison's tables, and the false discovery rate over their rows."""

from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.result import Table


def typed(names: str, kind: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


CONTRAST = typed("cluster condition_a condition_b", str)
COLUMNS = {
    Table.CONDITION_COMPARISON: {
        **CONTRAST,
        **typed("replicates_a replicates_b", int),
        "paired": bool,
        **typed("effect speed_a speed_b angle p_value q_value", float),
        "note": str,
        "overlap": float,
    },
    Table.GENE_COMPARISON: {  # it is long, so its text is stored as categories
        **typed("cluster gene condition_a condition_b", "category"),
        **typed("effect standard_error p_value q_value", float),
        "offset_removed": bool,
    },
    Table.COMPOSITION_COMPARISON: {
        **CONTRAST,
        **typed("share_a share_b share_p_value share_q_value", float),
        **typed("shift shift_p_value shift_q_value", float),
    },
    Table.REPLICATE_FLOWS: {
        **CONTRAST,
        **typed("condition replicate", str),
        **typed("cells along across", float),
    },
}


def joined(table: Table, parts: list[pd.DataFrame]) -> pd.DataFrame:
    columns = COLUMNS[table]
    parts = [part.reindex(columns=list(columns)) for part in parts if len(part)]
    rows = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=list(columns))
    return rows.astype(columns)


def q_values(p: Any) -> np.ndarray:
    """Benjamini and Hochberg's, over the p-values that are not NaN."""
    q = np.array(p, float)
    if (tested := np.isfinite(q)).any():
        from scipy.stats import false_discovery_control  # slow to import, and only needed here

        q[tested] = false_discovery_control(q[tested])
    return q
