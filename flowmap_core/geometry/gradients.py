"""Each gene's gradient on the surface, split by the direction of the flow."""

import numpy as np

from flowmap_core.geometry.flow import Flow, apply
from flowmap_core.maths.arrays import unit
from flowmap_core.maths.projection import pseudo_inverse


def gene_gradients(flow: Flow, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, p) change in each gene per unit of length on the surface, along and across the flow.

    Along is signed: positive where the flow raises the gene. Across is a size, because left and
    right mean nothing in gene space. Over genes, the squares of along sum to 1.
    """
    J = flow.surface.jacobian(Z)
    along = unit(apply(J, flow.field(Z)))
    squared = np.vecdot(J @ pseudo_inverse(J.mT @ J)[0], J)
    return along, np.sqrt((squared - along**2).clip(0))
