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
from flowmap_core.plots.genes import fitted_gene, phase_portrait

__all__ = [
    "best_cosines",
    "cell_arrows",
    "cluster_flows",
    "cluster_shares",
    "fitted_gene",
    "flow_3d",
    "flow_difference",
    "grid_arrows",
    "phase_portrait",
    "replicate_flows",
    "rule_comparison",
    "score_entropy",
    "spline_r2",
    "split_portrait",
    "stream",
    "tangent_share",
    "volcano",
]
