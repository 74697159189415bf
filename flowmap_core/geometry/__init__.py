"""What can be read off a smooth surface and a flow on it: arrays in, arrays out."""

from flowmap_core.geometry.curvature import acceleration, gene_steering, width
from flowmap_core.geometry.fixed_points import find_fixed_points, stability
from flowmap_core.geometry.flow import Flow, fit_flow
from flowmap_core.geometry.gradients import gene_gradients
from flowmap_core.geometry.neighbours import velocity_neighbours
from flowmap_core.geometry.paths import edge_costs, least_action_path
from flowmap_core.geometry.placement import place_cells, refine_embedding
from flowmap_core.geometry.pseudotime import pseudotime

__all__ = [
    "Flow",
    "acceleration",
    "edge_costs",
    "find_fixed_points",
    "fit_flow",
    "gene_gradients",
    "gene_steering",
    "least_action_path",
    "place_cells",
    "pseudotime",
    "refine_embedding",
    "stability",
    "velocity_neighbours",
    "width",
]
