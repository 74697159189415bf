"""Numbers and lists as they read in a sentence. Snakemake imports this, so it loads no pandas."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def listed(items: Iterable[str], most: int = 6) -> str:
    """
    >>> listed(["a", "b", "c"]), listed("abcde", 2)
    ('a, b and c', 'a, b and 3 more')
    """
    names = list(items)
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def itemised(items: list[str], most: int = 8) -> str:
    """A list of phrases that have commas of their own.

    >>> itemised(["a", "b", "c"], 2)
    'a; b; and 1 more'
    """
    return "; ".join(items[:most] + [f"and {len(items) - most} more"] * (len(items) > most))


def counted(number: int, noun: str) -> str:
    """
    >>> counted(1, "cell"), counted(1200, "cell")
    ('1 cell', '1,200 cells')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def groups(rows: "pd.DataFrame") -> str:
    """The clusters of a table's rows, each with its conditions."""
    found = rows.groupby("cluster", sort=False)["condition"].agg(listed)
    return listed(f"{cluster} ({where})" if where else cluster for cluster, where in found.items())
