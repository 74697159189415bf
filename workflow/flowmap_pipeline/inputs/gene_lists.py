"""The genes that users name in their settings."""

import ast
import logging
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd

from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError

FEWEST_GENES = 10  # to analyse, and to carry a velocity

logger = logging.getLogger(__name__)


def match_genes(var: pd.DataFrame, names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """A mask of the genes that `names` give by symbol or id in any case, and the unknown names."""
    wanted = pd.Series(names, dtype=str).str.lower()
    wanted = wanted.str.replace(r"^(ens\w+)\.\d+$", r"\1", regex=True)
    known = var.filter(["symbol", "gene_id"]).assign(name=var.index).astype(str).map(str.lower)
    found = wanted.isin(known.to_numpy().ravel())
    missing = [name for name, hit in zip(names, found, strict=True) if not hit]
    return known.isin(set(wanted)).any(axis=1).to_numpy(), missing


def find_genes(var: pd.DataFrame, names: Sequence[str], setting: str) -> np.ndarray:
    """A list often holds genes that a reference lacks, so only one with no match is an error."""
    mask, missing = match_genes(var, names)
    if names and not mask.any():
        raise InputError(
            f"No gene in {setting} ({', '.join(missing[:5])}) is among the cohort's genes, which "
            f"look like {', '.join(var.index[:3])}. Correct the names."
        )
    if missing:
        logger.warning("%s: no gene is called %s", setting, ", ".join(missing))
    return mask


def cell_cycle_genes(var: pd.DataFrame) -> np.ndarray:
    """(genes, 2) whether each is a marker of the S phase, and of G2/M, in human or mouse."""
    symbols = var["symbol"].astype(str).str.upper()
    return np.column_stack([symbols.isin(markers) for markers in phase_markers()])


@cache
def phase_markers() -> list[list[str]]:
    """scVelo's two lists, read without the seconds that importing scVelo takes."""
    source = distribution("scvelo").locate_file("scvelo/tools/score_genes_cell_cycle.py")
    nodes = [
        node
        for node in ast.parse(Path(str(source)).read_bytes()).body
        if isinstance(node, ast.Assign)
    ]
    lists = {ast.unparse(node.targets[0]): node.value for node in nodes}
    names = "s_genes_list", "g2m_genes_list"
    return [[symbol.upper() for symbol in ast.literal_eval(lists[name])] for name in names]


def featured_genes(var: pd.DataFrame, wanted: Sequence[str]) -> np.ndarray:
    """The indices of the genes that best show the flow, then of those asked for."""
    top = np.argsort(var[Key.PORTRAIT.entry].to_numpy())[: var[Key.PORTRAIT.entry].count()]
    asked, missing = match_genes(var, wanted)
    if missing:
        logger.warning("Cannot show %s: add them to genes.keep", ", ".join(missing))
    return np.array(list(dict.fromkeys([*top, *np.flatnonzero(asked)])))
