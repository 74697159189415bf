"""The stages, each in the module that has its name, and here what each needs and makes.

Snakemake imports this, so it loads no scientific package.
"""

from collections.abc import Sequence

from flowmap_core.result import DYNAMICAL_LAYERS, SPACES, Key, Place, Table
from flowmap_pipeline.estimators import ESTIMATORS
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.store.stage import Stage

NEIGHBOUR_SPACE = [Key.NEIGHBOUR_SEARCH, Key.PCA, Key.HARMONY, Key.INTEGRATED]
JOINT_GRAPH = [Key.JOINT_NEIGHBOURS, Key.JOINT_DISTANCES]
COUNTS = [Key.SPLICED, Key.UNSPLICED]
IMPORTED = [
    *COUNTS,
    Key.VELOCITY,
    Key.DESIGN,
    Key.USER_COORDINATES,
    Key.IMPORT,
    Key.IMPORTED_COLOURS,
]
MOMENTS = [Key.MS, Key.MU, Key.VELOCITY]
VELOCITIES = [Key.ESTIMATOR, Key.VELOCITY_GENES, *MOMENTS]
REFITTED = [Key.ARROW_SOURCE, Key.PATCHES, Key.REFIT]
FLOW = [*VELOCITIES, *REFITTED, Key.SPLICED, Key.NEIGHBOUR_SEARCH, Key.GRAPH]
SURFACE = [Key.EMBEDDING, Key.SPLINE, Key.VELOCITY_GENES]
LAYOUT = [*NEIGHBOUR_SPACE, *JOINT_GRAPH, Key.USER_EMBEDDING]
SCORES = [key for space in SPACES.values() for key in space.keys]
MAP = [*SURFACE, Key.ARROWS, Key.SUPPORTED, Key.AGAINST_LINEAGE, Table.CLUSTER_EVIDENCE]
TREE = [Table.LINEAGE, Table.FIXED_POINTS, Key.PSEUDOTIME]
COMPARISONS = [Table.CONDITION_COMPARISON, Table.GENE_COMPARISON, Table.COMPOSITION_COMPARISON]
COMPARISONS += [Table.REPLICATE_FLOWS, Table.CLUSTER_SHARES]

# fmt: off
ANALYSIS = [
    Stage("import_sample", ["input"], adds=IMPORTED),
    Stage(
        "preprocess",
        ["seed", "input", "cells", "genes", "graph"],
        reads=IMPORTED,
        adds=[
            Key.CELLS, Key.GENES, *COUNTS, Key.VELOCITY, *LAYOUT, Key.PCA_AXES, Key.DISTANCES,
            Key.GRAPH, Key.COLOURS, Key.INPUTS, Key.LABEL_SOURCE, Key.VARIABLE_GENES,
            Table.SAMPLE_QC, Table.CELL_FUNNEL, Table.DROPPED_CELLS, Table.DROPPED_GENES,
        ],
    ),
    Stage(
        "estimate_velocity",
        ["seed", "velocity.mode", "velocity.min_r2"],
        reads=[*COUNTS, Key.VELOCITY, Key.GRAPH],
        adds=[  # Steps.layer makes the moments, and velocities from ratios, when they are read
            *VELOCITIES, Key.RATIO, Key.EXTREME_RATIO, Key.STEADY_R2, Key.DEGENERATE,
            Key.CELL_CYCLE, Key.RATIO_OFFSET, Key.RATIO_PERCENTILES,
        ],
    ),
    Stage(
        "fit_dynamics",
        ["seed", "velocity.jobs"],
        reads=[Key.VELOCITY_GENES, Key.MS, Key.MU, Key.GRAPH, *NEIGHBOUR_SPACE],
        adds=[Key.BLOCK_FIT],
    ),
    Stage(
        "gather_dynamics",
        ["seed", "velocity.min_r2"],
        reads=[Key.BLOCK_FIT, Key.STEADY_R2, Key.ESTIMATOR, Key.MS, *NEIGHBOUR_SPACE],
        adds=[Key.GENES, *DYNAMICAL_LAYERS, Key.DYNAMICS, Key.LATENT_TIME],
    ),
    Stage(
        "refit_velocities",
        ["velocity.refit"],
        reads=[*COUNTS, *VELOCITIES, *NEIGHBOUR_SPACE, Key.GRAPH, Key.JOINT_NEIGHBOURS],
        adds=[
            *REFITTED, Key.SUPPORTED, Key.FLOW_SHARE, Key.PORTRAIT, Key.EVIDENCE_LIMITS,
            Key.GROUP_FLOWS,
            Table.CLUSTER_EVIDENCE, Table.LINEAGE, Table.DRIVER_GENES, Table.DRIVER_SUMMARY,
        ],
    ),
    Stage("embed", ["seed", "embedding"], LAYOUT, [Key.EMBEDDING, Key.EMBEDDING_SOURCE]),
    Stage(
        "embed_with_velocity",
        [
            "seed", "embedding", "spline", "geometry.smoothing", "geometry.velocity_embedding",
            "geometry.velocity_weight", "geometry.refine", "geometry.refine_weight",
        ],
        reads=[*LAYOUT, *FLOW],
        adds=[Key.EMBEDDING, Key.EMBEDDING_SOURCE, Key.NEIGHBOURS_REPLACED, Key.DISTANCE_MOVED],
    ),
    Stage(
        "fit_spline",
        ["seed", "spline"],
        reads=[Key.EMBEDDING, Key.MS, Key.VELOCITY_GENES],
        adds=[Key.SPLINE, Key.SPLINE_GENES, Key.SPLINE_R2, Key.WEIGHT],
        shares_cores=True,
    ),
    Stage(
        "project_velocities",
        ["seed"],
        reads=[*SURFACE, *FLOW, Table.LINEAGE],
        adds=[
            Key.ARROWS, Key.CELL_ARROWS, Key.CONDITION_NUMBER, Key.TANGENT_SHARE, Key.SPEED,
            Key.UNCERTAINTY, Key.AGAINST_LINEAGE, Key.RATE, Key.HOPS, Key.PROJECTED_BASES,
        ],
    ),
    Stage(
        "score_transitions",
        ["seed", "transitions"],
        reads=[*VELOCITIES, Key.GRAPH, Key.PCA, Key.EMBEDDING, Key.ARROWS],
        adds=[
            *SCORES, Key.SCORE_AXES, Key.SPACE_AGREEMENT, Key.TAU, Key.SPACES, Table.CLUSTER_FLOWS,
            Table.SAMPLE_FLOWS, Table.TRANSITION_RULES, Table.SPACE_AGREEMENT,
            Table.EXPECTED_TRANSITIONS,
        ],
        shares_cores=True,
    ),
    Stage(
        "compare_conditions",
        ["comparison"],
        reads=[*COUNTS, Key.VELOCITY_GENES, Key.PCA_AXES, Key.GROUP_FLOWS, Table.CLUSTER_EVIDENCE],
        adds=[*COMPARISONS, Table.SAMPLE_AGREEMENT],
    ),
]
PRESENTATION = [
    Stage("simulate_toy", ["seed"]),
    Stage("count_reads"),
    Stage(
        "assemble",
        reads=[key for stage in ANALYSIS[1:] for key in stage.adds],
        adds=[Table.CELLS, Table.GENES],
    ),
    Stage("draw_flow", ["figures"], [*MAP, *MOMENTS, Table.LINEAGE, *COMPARISONS], draws=True),
    Stage("draw_genes", ["figures"], [*MAP, *MOMENTS, Table.LINEAGE], draws=True),
    Stage("draw_scores", ["figures"], [*MAP, *SCORES, Table.CLUSTER_FLOWS], draws=True),
    Stage("write_report", ["figures"], [*MAP, *SCORES, Key.MS, Table.LINEAGE], draws=True),
]
# fmt: on


def geometry(
    table: Table,
    settings: Sequence[str] = (),
    reads: Sequence[Place] = (),
    adds: Sequence[Place] = (),
) -> Stage:
    """An optional analysis. It has the name of its main table, a figure, and a report section."""
    name, adds = f"geometry_{table.entry}", [table, *adds, Key.SECTIONS / table.entry]
    return Stage(name, ["figures.dpi", *settings], [*MAP, Key.WEIGHT, *reads], adds, draws=True)


GEOMETRY = [
    geometry(Table.FIELD, ["geometry.smoothing"], adds=[Key.FIELDS]),
    geometry(Table.FIXED_POINTS, ["seed", "geometry.resamples"], [Key.FIELDS]),
    geometry(
        Table.CURVATURE, ["seed"], [Key.FIELDS], [Table.CURVATURE_CELLS, Table.STEERING_GENES]
    ),
    geometry(
        Table.PSEUDOTIME,
        [],
        [Key.FIELDS, Key.GRAPH, Key.JOINT_NEIGHBOURS],
        [Table.PSEUDOTIME_CELLS, Key.PSEUDOTIME],
    ),
    geometry(
        Table.PATHS,
        ["geometry.paths", "figures.genes"],
        [Key.FIELDS, Key.GRAPH, Key.MS, *TREE],
        [Table.PATH_POINTS, Table.PATH_GENES],
    ),
    geometry(Table.GENE_GRADIENTS, ["seed"], [Key.FIELDS, Table.PATHS, Table.PATH_POINTS]),
    geometry(
        Table.FATES,
        ["seed", "geometry.fates"],
        [*FLOW, Key.TAU, *TREE],
        [Table.FATE_CELLS, Table.FATE_GENES, Table.FATE_TRENDS, Key.FATE_SCORES, Key.FATE_NAMES],
    ),
    geometry(Table.EMBEDDING, reads=[Key.NEIGHBOURS_REPLACED, Key.DISTANCE_MOVED]),
    geometry(Table.PLACEMENT, ["geometry.new_cells"], [Key.MS]),
]
ROBUSTNESS = Stage(
    "check_robustness",
    ["seed", "input", "cells", "genes", "graph", "velocity", "spline", "robustness", "figures.dpi"],
    [
        *MAP,
        Key.NEIGHBOUR_SEARCH,
        Key.ARROW_SOURCE,
        Key.VARIABLE_GENES,
        Key.CELL_CYCLE,
        Table.LINEAGE,
    ],
    [Table.ROBUSTNESS, Table.ROBUSTNESS_ARROWS, Key.SECTIONS / Table.ROBUSTNESS.entry],
    draws=True,
)
# The optional analyses, by the target that asks for them.
TARGETS = {"geometry": GEOMETRY, "robustness": [ROBUSTNESS]}
STAGES = {stage.name: stage for stage in (*ANALYSIS, *GEOMETRY, ROBUSTNESS, *PRESENTATION)}


def in_use(stages: Sequence[Stage], settings: Settings) -> list[Stage]:
    """Those of `stages` that the settings call for."""
    dynamics = ESTIMATORS[settings.estimator].needs_dynamics
    optional = {
        "fit_dynamics": dynamics,
        "gather_dynamics": dynamics,
        "embed": not settings.embeds_with_velocity,
        "embed_with_velocity": settings.embeds_with_velocity,
        "geometry_embedding": settings.embeds_with_velocity,
        "geometry_placement": settings.geometry.new_cells,
    }
    return [stage for stage in stages if optional.get(stage.name, True)]
