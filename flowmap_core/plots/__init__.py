"""Plots of a result, or of an annotated object. Each draws on `ax` or a new one, and returns it."""

from flowmap_core.plots.comparison import (
    cluster_shares,
    flow_difference,
    replicate_flows,
    split_portrait,
    volcano,
)
from flowmap_core.plots.diagnostics import (
    best_cosines,
    cluster_flows,
    rule_comparison,
    score_entropy,
    spline_r2,
    tangent_share,
)
from flowmap_core.plots.flow import cell_arrows, flow_3d, grid_arrows, stream
from flowmap_core.plots.genes import fitted_gene, gene_map, phase_portrait
from flowmap_core.plots.summary import fate_map, lineage, overview, splicing_shares

__all__ = [
    "best_cosines",
    "cell_arrows",
    "cluster_flows",
    "cluster_shares",
    "fate_map",
    "fitted_gene",
    "flow_3d",
    "flow_difference",
    "gene_map",
    "grid_arrows",
    "lineage",
    "overview",
    "phase_portrait",
    "replicate_flows",
    "rule_comparison",
    "score_entropy",
    "splicing_shares",
    "spline_r2",
    "split_portrait",
    "stream",
    "tangent_share",
    "volcano",
]
