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


def counted(number: int, noun: str) -> str:
    """
    >>> counted(1, "cell"), counted(1200, "cell")
    ('1 cell', '1,200 cells')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def extent_of_support(verdicts: Iterable[tuple[str, bool]]) -> str:
    """From each cluster's verdict in each condition.

    >>> extent_of_support([("a", True), ("a", False), ("b", False)])
    '1 of 2 clusters, in at least one condition'
    """
    pairs = set(verdicts)
    clusters = len({cluster for cluster, _ in pairs})
    where = ", in at least one condition" if len(pairs) > clusters else ""
    return f"{sum(supported for _, supported in pairs)} of {counted(clusters, 'cluster')}{where}"


def groups(rows: "pd.DataFrame") -> str:
    """The clusters of a table's rows, each with its conditions."""
    found = rows.groupby("cluster", sort=False)["condition"].agg(listed)
    return listed(f"{cluster} ({where})" if where else cluster for cluster, where in found.items())
