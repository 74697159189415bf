"""What a result holds: every stored key, every table, and the verdict. See docs/outputs.md.

Snakemake imports this module, so it loads no scientific package.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import ReprEnum, auto
from typing import Any, Self

FORMAT_VERSION = 1
PREFIX = "flowmap_"  # keeps our columns apart from the user's
UNLABELLED = "unlabelled"
SIGNIFICANT = 0.05  # the q value under which conditions are said to differ


class Place(str):
    """A path into an AnnData, or into a file that is laid out like one.

    >>> place = Place("obsm/X_umap")
    >>> place.slot, place.entry, place.within("obsm")
    ('obsm', 'X_umap', True)
    """

    @property
    def slot(self) -> str:
        return self.partition("/")[0]

    @property
    def entry(self) -> str:
        return self.rpartition("/")[2]

    def within(self, other: str) -> bool:
        return f"{self}/".startswith(f"{other}/")

    def __truediv__(self, name: object) -> "Place":
        return Place(f"{self}/{name}")

    def of(self, adata: Any) -> Any:
        value = getattr(adata, self.slot)
        for name in self.split("/")[1:]:
            value = value[name]
        return value

    def get(self, adata: Any, default: Any = None) -> Any:
        try:
            return self.of(adata)
        except KeyError:
            return default


class Key(Place, ReprEnum):
    CELLS = "obs"  # sample, barcode, clusters, the sheet's columns, the user's, and QUALITY
    GENES = "var"  # symbol, gene_id, and scVelo's own columns

    SPLICED = "layers/spliced"
    UNSPLICED = "layers/unspliced"
    MS = "layers/Ms"
    MU = "layers/Mu"
    VELOCITY = "layers/velocity"
    UNSPLICED_VELOCITY = "layers/velocity_u"
    FITTED_TIME = "layers/fit_t"
    FITTED_TAU = "layers/fit_tau"
    FITTED_TAU_OFF = "layers/fit_tau_"

    PCA = "obsm/X_pca"
    HARMONY = "obsm/X_pca_harmony"
    INTEGRATED = "obsm/X_integrated"
    EMBEDDING = "obsm/X_umap"
    ARROWS = "obsm/velocity_umap"
    CELL_ARROWS = "obsm/velocity_umap_lstsq"
    PATCHES = "obsm/flowmap_patches"
    FATE_SCORES = "obsm/flowmap_fates"
    DISTANCES = "obsp/distances"
    GRAPH = "obsp/connectivities"
    PCA_AXES = "varm/PCs"
    SCORE_AXES = "varm/flowmap_PCs"
    REFIT = "varm/flowmap_refit"

    SUPPORTED = "obs/flowmap_supported"
    AGAINST_LINEAGE = "obs/flowmap_against_lineage"
    CONDITION_NUMBER = "obs/flowmap_condition_number"
    TANGENT_SHARE = "obs/flowmap_tangent_share"
    SPEED = "obs/flowmap_speed"
    UNCERTAINTY = "obs/flowmap_uncertainty"
    SPACE_AGREEMENT = "obs/flowmap_space_agreement"
    NEIGHBOURS_REPLACED = "obs/flowmap_neighbours_replaced"
    DISTANCE_MOVED = "obs/flowmap_distance_moved"
    PSEUDOTIME = "obs/flowmap_pseudotime"
    LATENT_TIME = "obs/latent_time"
    S_SCORE = "obs/flowmap_s_score"
    G2M_SCORE = "obs/flowmap_g2m_score"
    PHASE = "obs/flowmap_phase"

    VELOCITY_GENES = "var/velocity_genes"
    RATIO = "var/velocity_gamma"
    EXTREME_RATIO = "var/velocity_qreg_ratio"
    STEADY_R2 = "var/velocity_r2"
    DEGENERATE = "var/flowmap_degenerate"
    CELL_CYCLE = "var/flowmap_cell_cycle"
    FLOW_SHARE = "var/flowmap_flow_share"
    PORTRAIT = "var/flowmap_portrait"
    SPLINE_R2 = "var/flowmap_spline_r2"
    WEIGHT = "var/flowmap_weight"
    RATE = "var/flowmap_rate"

    NEIGHBOUR_SEARCH = "uns/neighbors"
    COLOURS = "uns/clusters_colors"
    ESTIMATOR = "uns/velocity_params/mode"
    RATIO_OFFSET = "uns/velocity_params/fit_offset"
    RATIO_PERCENTILES = "uns/velocity_params/perc"
    PROJECTED_BASES = "uns/velocity_params/embeddings"
    DYNAMICS = "uns/recover_dynamics"

    RESULTS = "uns/flowmap"
    FORMAT = "uns/flowmap/format_version"
    PARAMETERS = "uns/flowmap/parameters"
    VERSIONS = "uns/flowmap/versions"
    THREADS = "uns/flowmap/threads"
    SHORTCUTS = "uns/flowmap/shortcuts"
    TABLES = "uns/flowmap/tables"
    INPUTS = "uns/flowmap/inputs"
    LABEL_SOURCE = "uns/flowmap/labels"
    VARIABLE_GENES = "uns/flowmap/variable_genes"
    EMBEDDING_SOURCE = "uns/flowmap/embedding"
    ARROW_SOURCE = "uns/flowmap/arrows"
    EVIDENCE_LIMITS = "uns/flowmap/evidence"
    SPLINE = "uns/flowmap/spline"
    SPLINE_GENES = "uns/flowmap/spline_genes"
    HOPS = "uns/flowmap/hops"
    TAU = "uns/flowmap/tau"
    SPACES = "uns/flowmap/spaces"
    FIELDS = "uns/flowmap/fields"
    FATE_NAMES = "uns/flowmap/fates"
    SECTIONS = "uns/flowmap/sections"

    # In a user's own object: what `annotate` named each key there, and the analysed genes.
    PLACED = "uns/flowmap/annotation/keys"
    PLACED_GENES = "uns/flowmap/annotation/genes"
    ANALYSED = "obs/flowmap_analysed"

    # Passed from step to step, and left out of the result.
    IMPORT = "uns/import"
    DESIGN = "obsm/design"
    USER_COORDINATES = "obsm"  # as "embedding" and "representation"
    IMPORTED_COLOURS = "uns/colours"
    USER_EMBEDDING = "user/embedding"
    JOINT_NEIGHBOURS = "joint/indices"
    JOINT_DISTANCES = "joint/distances"
    BLOCK_FIT = "fit"
    GROUP_FLOWS = "groups/flows"  # of each cluster in each condition, over the velocity genes


QUALITY = ["counts", "genes", "mito_share"]
QUALITY += ["spliced_counts", "unspliced_counts", "spliced_size", "unspliced_size"]
DYNAMICAL_LAYERS = [Key.VELOCITY, Key.UNSPLICED_VELOCITY, Key.FITTED_TIME]
DYNAMICAL_LAYERS += [Key.FITTED_TAU, Key.FITTED_TAU_OFF]


class Table(Place, ReprEnum):
    """Each is stored under `Key.TABLES`, and written to a TSV file of its name."""

    @staticmethod
    def _generate_next_value_(name: str, *_: Any) -> str:
        return Key.TABLES / name.lower()

    SAMPLE_QC = auto()
    CELL_FUNNEL = auto()
    DROPPED_CELLS = auto()
    DROPPED_GENES = auto()
    CLUSTER_EVIDENCE = auto()
    LINEAGE = auto()
    DRIVER_GENES = auto()
    DRIVER_SUMMARY = auto()
    CLUSTER_FLOWS = auto()
    SAMPLE_FLOWS = auto()
    TRANSITION_RULES = auto()
    SPACE_AGREEMENT = auto()
    EXPECTED_TRANSITIONS = auto()
    CONDITION_COMPARISON = auto()
    GENE_COMPARISON = auto()
    COMPOSITION_COMPARISON = auto()
    REPLICATE_FLOWS = auto()
    CLUSTER_SHARES = auto()
    SAMPLE_AGREEMENT = auto()
    CELLS = auto()  # this and the next repeat obs and var, so they are only files
    GENES = auto()

    FIELD = auto()
    FIXED_POINTS = auto()
    CURVATURE = auto()
    CURVATURE_CELLS = auto()
    STEERING_GENES = auto()
    PATHS = auto()
    PATH_POINTS = auto()
    PATH_GENES = auto()
    GENE_GRADIENTS = auto()
    PSEUDOTIME = auto()
    PSEUDOTIME_CELLS = auto()
    FATES = auto()
    FATE_CELLS = auto()
    FATE_GENES = auto()
    FATE_TRENDS = auto()
    EMBEDDING = auto()
    PLACEMENT = auto()

    ROBUSTNESS = auto()
    ROBUSTNESS_ARROWS = auto()


@dataclass(frozen=True)
class Space:
    """Coordinates in which transitions are scored, and the keys of those scores.

    >>> SPACES["embedding"].scores, SPACES["embedding"].measure("entropy")
    ('obsp/T_fwd_umap', 'obs/flowmap_entropy_umap')
    """

    suffix: str
    description: str

    @property
    def scores(self) -> Place:
        return Place(f"obsp/T_fwd{self.suffix}")

    @property
    def cosines(self) -> Place:
        return Place(f"obsp/cosines{self.suffix}")

    def measure(self, name: str) -> Place:
        return Key.CELLS / f"{PREFIX}{name}{self.suffix}"

    @property
    def keys(self) -> list[Place]:
        return [self.scores, self.cosines, *map(self.measure, SCORE_MEASURES)]


SCORE_MEASURES = ["best_cosine", "neighbours", "ties", "entropy"]
SCORE_MEASURES += ["zero_velocity", "unstable", "opposed", "isolated"]
SPACES = {
    "genes": Space("", "layers Ms and velocity over the velocity genes, on their linear scale"),
    "pca": Space("_pca", "the same two layers, both multiplied by varm['flowmap_PCs']"),
    "embedding": Space("_umap", "obsm X_umap and velocity_umap"),
}


def upstream_first(transitions: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Each source's targets. A source comes after those that lead to it, as far as cycles allow.

    >>> upstream_first([("b", "c"), ("b", "d"), ("a", "b")])
    {'a': ['b'], 'b': ['c', 'd']}
    """
    left, order = list(transitions), {}
    while left:
        targets = {target for _, target in left}
        first = next((source for source, _ in left if source not in targets), left[0][0])
        order[first] = [target for source, target in left if source == first]
        left = [pair for pair in left if pair[0] != first]
    return order


@dataclass(frozen=True)
class Verdict:
    """Whether there is flow to interpret, as the terminal, the figures and the report word it.

    >>> Verdict.of(["a", "a", "b"], [True, False, False]).claim
    'Flow is supported in 1 of 2 clusters, in at least one condition.'
    >>> Verdict.of(["a"], [False]).warning("the arrows")
    'No flow is supported: do not interpret the arrows'
    """

    supported: bool
    claim: str

    @classmethod
    def of(cls, clusters: Iterable[object], supported: Iterable[bool]) -> Self:
        """From two columns of `Table.CLUSTER_EVIDENCE`, which may hold several conditions."""
        pairs = set(zip(clusters, supported, strict=True))
        total, moving = len({name for name, _ in pairs}), sum(moves for _, moves in pairs)
        if not moving:
            return cls(False, "No flow is supported.")
        extent = f"{moving} of {total:,} cluster{'s' * (total > 1)}"
        where = ", in at least one condition" if len(pairs) > total else ""
        return cls(True, f"Flow is supported in {extent}{where}.")

    def warning(self, subject: str) -> str:
        return "" if self.supported else f"{self.claim[:-1]}: do not interpret {subject}"
