"""The figures of the comparison between conditions: which plots go into each."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from flowmap_core import plots
from flowmap_core.maths.groups import conditions
from flowmap_core.plots import comparison, style
from flowmap_core.plots.panels import panels
from flowmap_core.plots.view import GENE_LAYERS
from flowmap_core.result import SIGNIFICANT, Key, Table
from flowmap_pipeline.store.figures import Drawing
from flowmap_pipeline.store.reading import Steps

MOST_PANELS, PORTRAITS = 12, 6


def comparison_figures(
    data: Steps, adata: AnnData, size: tuple[float, float]
) -> dict[str, Drawing]:
    """Those that the cohort has the results for. `size` is that of one map, in inches."""
    found: dict[str, Drawing] = {}
    plain = style.cluster_key(adata, numbered=False)
    if pairs := pairs_in(adata, Table.CONDITION_COMPARISON):
        draws = [partial(plots.flow_difference, adata, *pair, legend=False) for pair in pairs]
        firsts, seconds = (list(dict.fromkeys(names)) for names in zip(*pairs, strict=True))
        first = firsts[0] if len(firsts) == 1 else "condition after “against”"
        second = seconds[0] if len(seconds) == 1 else "other condition"
        key = style.cluster_key(adata) + comparison.difference_key(first, second)
        found["flow_difference"] = partial(panels, draws, size, key)
    if pairs := pairs_in(adata, Table.REPLICATE_FLOWS):
        draws = [partial(plots.replicate_flows, adata, *pair) for pair in pairs]
        found["replicate_flows"] = partial(panels, draws, (5.2, 1.3 + 0.26 * len(plain)))
    if pairs := pairs_in(adata, Table.GENE_COMPARISON):
        draws = [partial(plots.volcano, adata, *pair) for pair in pairs]
        found["volcano"] = partial(panels, draws, (4.8, 3.8), plain)
        if len(rows := leading_genes(Table.GENE_COMPARISON.of(adata))):
            genes = with_moments(data, adata, adata.var_names.get_indexer(rows["gene"]))
            draws = [
                partial(plots.split_portrait, genes, gene, a, b, cluster=cluster)
                for gene, cluster, a, b in rows.itertuples(index=False)
            ]
            found["split_portraits"] = partial(panels, draws, (2.7, 2.4))
    if Table.CLUSTER_SHARES.get(adata) is not None and adata.obs["sample"].nunique() > 1:
        names, obs = conditions(adata.obs), adata.obs
        bars = obs["time" if "time" in obs else "sample"].groupby(names, observed=True).nunique()
        draws = [
            partial(plots.cluster_shares, adata, condition=n) for n in bars.index[:MOST_PANELS]
        ]
        width = float(np.clip(1 + 0.2 * bars.max(), 3, 16))
        found["cluster_shares"] = partial(panels, draws, (width, 3.2), plain[::-1])
    return found


def pairs_in(adata: AnnData, table: Table) -> list[tuple[str, str]]:
    if (rows := table.get(adata)) is None:
        return []
    pairs = rows[["condition_a", "condition_b"]].drop_duplicates()[:MOST_PANELS]
    return list(pairs.itertuples(index=False, name=None))


def leading_genes(rows: pd.DataFrame) -> pd.DataFrame:
    """The genes that differ most surely, each in the cluster that shows it best."""
    rows = rows[rows["q_value"] < SIGNIFICANT].sort_values("p_value", kind="stable")
    return rows.drop_duplicates("gene")[["gene", "cluster", "condition_a", "condition_b"]][
        :PORTRAITS
    ]


def with_moments(data: Steps, adata: AnnData, genes: np.ndarray) -> AnnData:
    """Only those genes, with their smoothed counts."""
    layers = {
        key.entry: x for key, x in zip(GENE_LAYERS, data.layers(GENE_LAYERS, genes), strict=True)
    }
    obsm = {key.entry: key.of(adata) for key in (Key.EMBEDDING, Key.ARROWS)}
    return AnnData(
        obs=adata.obs, var=adata.var.iloc[genes], uns=adata.uns, obsm=obsm, layers=layers
    )
