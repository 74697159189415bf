"""Tables as TSV files that are safe to open in a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from flowmap_core.maths.arrays import blocks

# Text that a spreadsheet would run as a formula. A signed number is only a number.
FORMULA = re.compile(r"(?![+-][\d.]+$)\s*[=+\-@]")
SPECIAL = re.compile(r'[\t\r\n"]')


def write_tables(tables: Mapping[str, pd.DataFrame], paths: Sequence[Path]) -> None:
    """Write to each path the table that it is named after."""
    for path in paths:
        table = tables[path.name.split(".")[-2]]
        with path.open("w", encoding="utf-8", newline="") as file:
            # Not DataFrame.to_csv, which takes twice as long over a table of every cell, nor the
            # csv module, which leaves a carriage return unquoted.
            file.write("\t".join(as_text(table.columns.to_series())) + "\n")
            for rows in blocks(len(table), 50_000):
                columns = [as_text(column) for _, column in table.iloc[rows].items()]
                file.writelines(
                    ("\t".join(row) or '""') + "\n" for row in zip(*columns, strict=True)
                )


def as_text(column: pd.Series) -> list[str]:
    if pd.api.types.is_float_dtype(column):
        values = tuple(column.to_numpy(float, na_value=np.nan).tolist())
        return ("%.6g\n" * len(values) % values).replace("nan", "").splitlines()
    codes, values = pd.factorize(column)
    texts = ["'" + text if FORMULA.match(text) else text for text in map(str, values)]
    texts = ['"{}"'.format(x.replace('"', '""')) if SPECIAL.search(x) else x for x in texts]
    return np.array([*texts, ""], dtype=object)[codes].tolist()  # a missing value has code -1
