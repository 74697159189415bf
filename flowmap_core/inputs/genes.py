"""Gene symbols and ids, wherever the input keeps them."""

import re
import warnings

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from flowmap_core.inputs.source import text
from flowmap_core.inputs.tables import key

ID_COLUMNS = ("geneid", "geneids", "accession", "ensemblid", "ensemblgeneid", "ensembl")
SYMBOL_COLUMNS = (
    *("symbol", "genesymbol", "genesymbols", "genename", "genenames"),
    *("featurename", "gene", "geneshortname"),
)
# Ensembl, FlyBase, WormBase, TAIR and the like: letters, then a long serial number.
ID = re.compile(r"[A-Za-z]{2,}(\d+[A-Za-z])?\d{5,}(\.\d+)?(_PAR_Y)?")
VERSION = re.compile(r"\.\d+(?=(_PAR_Y)?$)")


def gene_table(var: pd.DataFrame) -> pd.DataFrame:
    """`symbol`, and `gene_id` if there are ids, indexed by unique symbols."""
    names = text(var.index)
    ids, symbols = _column(var, ID_COLUMNS), _column(var, SYMBOL_COLUMNS)
    if ids is None and _are_ids(names):
        ids = names
    if symbols is None:
        numbered = all(name.isdigit() for name in names)
        symbols = ids if ids is not None and numbered else names
    if ids is None:
        genes = pd.DataFrame({"symbol": np.where(symbols == "", names, symbols)})
    else:
        ids = np.where(ids == "", names, ids)
        plain = _without_versions(ids) if _are_ids(ids) else ids
        unnamed = (symbols == "") | (symbols == ids)
        genes = pd.DataFrame({"symbol": np.where(unnamed, plain, symbols), "gene_id": plain})
    genes.index = unique_index(genes["symbol"].to_numpy())
    return genes


def unique_index(names: np.ndarray) -> pd.Index:
    """An index in which repeats end in -1, -2 and so on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about suffixes that were already taken
        return make_index_unique(pd.Index(names, dtype=object))


def _column(var: pd.DataFrame, wanted: tuple[str, ...]) -> np.ndarray | None:
    columns = {key(str(name)): values for name, values in var.items()}
    for name in wanted:
        if name in columns:
            return np.where(columns[name].isna(), "", text(columns[name]))
    return None


def _are_ids(names: np.ndarray) -> bool:
    return sum(bool(ID.fullmatch(name)) for name in names) > 0.8 * len(names)


def _without_versions(ids: np.ndarray) -> np.ndarray:
    plain = pd.Series([VERSION.sub("", name) for name in ids], dtype=object)
    # Where only the suffix tells two genes apart, it is no version.
    return np.where(plain.duplicated(keep=False), ids, plain)
