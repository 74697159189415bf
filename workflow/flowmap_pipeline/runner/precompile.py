"""Compile the loops that jobs use. The warm process runs this, so that its forks need not."""

import numpy as np

import flowmap_pipeline.store.compiled  # noqa: F401
from flowmap_core.maths.transitions import measure_edges

for dtype in (np.float32, np.float64):
    measure_edges(*np.ones((3, 2, 2), dtype))
