"""Tables as TSV files that are safe to open in a spreadsheet."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

# The start of text that a spreadsheet would run as a formula. A signed number is only a number.
FORMULA = r"^(?![+-][\d.]+$)(?=\s*[=+\-@])"


def write_tables(tables: Mapping[str, pd.DataFrame], paths: Sequence[Path]) -> None:
    """Write to each path the table that it is named after."""
    for path in paths:
        table = tables[path.name.split(".")[-2]]
        text = table.select_dtypes(["object", "category"]).astype("string")
        safe = {name: cells.str.replace(FORMULA, "'", regex=True) for name, cells in text.items()}
        table.assign(**safe).to_csv(path, sep="\t", index=False, float_format="%.6g")
