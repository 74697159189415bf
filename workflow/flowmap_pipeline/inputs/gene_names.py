"""Gene symbols and ids, wherever the input keeps them."""

import re
import warnings

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from flowmap_pipeline.inputs.source import text
from flowmap_pipeline.inputs.tables import key

ID_COLUMNS = ("geneid", "geneids", "accession", "ensemblid", "ensemblgeneid", "ensembl")
SYMBOL_COLUMNS = (
    *("symbol", "genesymbol", "genesymbols", "genename", "genenames"),
    *("featurename", "gene", "geneshortname"),
)
# Ensembl, FlyBase, WormBase, TAIR and the like: letters, then a long serial number.
ID = re.compile(r"[A-Za-z]{2,}(\d+[A-Za-z])?\d{5,}(\.\d+)?(_PAR_Y)?")
VERSION = re.compile(r"\.\d+(?=(_PAR_Y)?$)")
REPEAT = re.compile(r"(.+)[.-](\d+)")  # from R's make.unique, or from AnnData
MITOCHONDRIAL = r"(?:\w+_)?mt[-:]"  # in any case, and after a genome's prefix
LEAST_OVERLAP = 0.5  # of the shortest gene list


def gene_names(var: pd.DataFrame) -> pd.DataFrame:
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


def locate_genes(wanted: pd.DataFrame, var: pd.DataFrame) -> np.ndarray:
    """The position in `var` of each wanted gene, or -1. Ids are trusted before symbols."""
    if wanted.equals(var):
        return np.arange(len(var))
    attempts = []
    for ours, theirs in [("gene_id", "gene_id"), ("symbol", "symbol"), ("gene_id", "symbol")]:
        if ours in wanted and theirs in var:
            names, keys = wanted[ours].astype(str), var[theirs].astype(str)
            positions = pd.Series(np.arange(len(var)), keys)[~keys.duplicated(False).to_numpy()]
            found = positions.reindex(names, fill_value=-1).to_numpy()
            attempts.append(np.where(names.duplicated(False), -1, found))
            if (attempts[-1] >= 0).sum() >= LEAST_OVERLAP * min(len(wanted), len(var)):
                break
    found = max(attempts, key=lambda found: (found >= 0).sum())
    # Repeats of a symbol are numbered as they come, so the numbers agree only in the same order.
    repeats = np.flatnonzero((found < 0) & repeated(wanted))
    if len(repeats) and not ("gene_id" in wanted and "gene_id" in var):
        ours, theirs = (_numbered(frame.index) for frame in (wanted, var))
        more = found.copy()
        more[repeats] = theirs.get_indexer(ours[repeats]) if theirs.is_unique else -1
        if (np.diff(more[more >= 0]) > 0).all():
            return more
    return found


def repeated(var: pd.DataFrame) -> np.ndarray:
    """The genes whose symbol occurs again, as it is or with a number added."""
    names = set(var.index)
    stems = [m[1] if (m := REPEAT.fullmatch(n)) and m[1] in names else n for n in var.index]
    return pd.Index(stems).duplicated(keep=False)


def _numbered(names: pd.Index) -> pd.Index:
    return names.str.replace(r"\.(\d+)$", r"-\1", regex=True)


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
