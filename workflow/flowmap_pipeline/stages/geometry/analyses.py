"""The analyses by name. Each module has its stage's function, and `draw` for its figure."""

from flowmap_pipeline.stages.geometry import (
    curvature,
    embedding,
    fates,
    field,
    fixed_points,
    gene_gradients,
    paths,
    placement,
    pseudotime,
)

MODULES = (
    field,
    fixed_points,
    curvature,
    paths,
    gene_gradients,
    pseudotime,
    fates,
    embedding,
    placement,
)
DRAW = {module.__name__.rpartition(".")[2]: module.draw for module in MODULES}
ANALYSES = {name: getattr(m, f"geometry_{name}") for name, m in zip(DRAW, MODULES, strict=True)}
